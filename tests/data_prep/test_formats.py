import bz2
import csv
import gzip
import json
import unicodedata
from xml.sax.saxutils import escape

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nat_ctc.text.lines import MAX_LINE_BYTES, normalise
from nat_ctc.text.subwords import EOS, Subwords
from nat_ctc_data_prep import grammar
from nat_ctc_data_prep.binarise import BlockEncoder
from nat_ctc_data_prep.cleaning import detokenised
from nat_ctc_data_prep.corpus import read_corpus, write_pairs
from nat_ctc_data_prep.parallel import in_parallel
from nat_ctc_data_prep.prepare import prepare
from tests.data_prep.corpus_files import LANGUAGES, pairs_of, po, table, tmx, unit, xliff, xliff_2

AWKWARD = [
    ('"Hi," he said; <b> & co.', '"Hallo", sagte er; schön'),
    ('A 5" nail', "Ein Nagel | 5"),
    ('"Why?"', '"Wieso?"'),
]
PAIRS = [*grammar.pairs(40), *AWKWARD]
SWAPPED = [pair[::-1] for pair in PAIRS]


FORMS = {
    "plain.tsv": "".join(f"{a}\t{b}\n" for a, b in PAIRS),
    "titled.txt": "My corpus\n\n" + "".join(f"{a}\t{b}\t\n\n" for a, b in PAIRS),
    "spreadsheet.tsv": table([("DE", "id", "En-us"), *((b, n, a) for n, (a, b) in enumerate(PAIRS))], delimiter="\t"),
    "from R.tsv": table(
        [("id", "en", "de"), *((n, *pair) for n, pair in enumerate(PAIRS))],
        delimiter="\t",
        quoting=csv.QUOTE_NONNUMERIC,
    ),
    "native.csv": table([("Deutsch (Deutschland)", "Englisch"), *SWAPPED], delimiter=";"),
    "suffixes.csv": table([("text_de", "English text"), *SWAPPED]),
    "declared.jsonl": "\n".join(json.dumps({"source_lang": "de", "source": b, "target": a}) for a, b in PAIRS),
    "plain.csv": table(PAIRS),
    "semicolons.csv": "sep=;\n"
    + table([("Export", ""), (), ("German", " English "), ("", ""), *SWAPPED], delimiter=";"),
    "bare semicolons.csv": table(PAIRS, delimiter=";"),
    "roles.CSV": table(
        [("Target", "Source"), *((b.replace(" ", "\n", 1), a) for a, b in PAIRS)], quoting=csv.QUOTE_ALL
    ),
    "hub.jsonl": "".join(json.dumps({"id": 1, "translation": {"de": b, "en": a}}) + "\n\n" for a, b in PAIRS),
    "flat.jsonl": "\n".join(json.dumps({"eng": a, "deu": b}, ensure_ascii=False) for a, b in PAIRS),
    "memory.tmx": tmx(
        "".join(
            unit(
                escape(a).replace(" ", ' <ph x="1">&lt;br/&gt;</ph> ', 1),
                f"\n  <bpt>&lt;b&gt;</bpt><hi>{escape(b)}</hi><ept>x</ept>\n ",
            )
            for a, b in PAIRS
        ),
        '<!DOCTYPE tmx SYSTEM "tmx14.dtd">',
    ),
    "one.xlf": xliff(PAIRS),
    "reversed.xliff": xliff(SWAPPED, "de", "en"),
    "two.xlf": xliff_2(
        "".join(
            f"<segment><source><pc>{escape(a)}</pc><ph/></source><target>{escape(b)}</target></segment>"
            for a, b in PAIRS
        )
    ),
    "messages.po": po(PAIRS),
    "reversed.po": po(SWAPPED, "en"),
}
SAVINGS = {
    "": str.encode,
    ".gz": lambda text: gzip.compress(text.replace("\r\n", "\n").replace("\n", "\r\n").encode("utf-8-sig")),
    ".bz2": lambda text: bz2.compress(unicodedata.normalize("NFD", text).encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pairs(tmp_path, name, saving):
    assert pairs_of(tmp_path, name + saving, SAVINGS[saving](FORMS[name])) == PAIRS


def test_several_files_give_the_folder_of_their_pairs(tmp_path):
    write_pairs(tmp_path / "all", LANGUAGES, [*PAIRS, ("", "")])
    (tmp_path / "a.po").write_text(po(PAIRS[:20]), "utf-8")
    (tmp_path / "b.xlf").write_text(xliff(PAIRS[20:]), "utf-16")
    folders = []
    for name, paths in (("one", ["all"]), ("two", ["a.po", "b.xlf"])):
        prepare(tmp_path / name, LANGUAGES, [tmp_path / path for path in paths])
        folders.append({path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")})
    assert folders[0] == folders[1]


def test_what_is_not_translated_has_an_empty_side(tmp_path):
    more = (
        '#, fuzzy\nmsgid "a"\nmsgstr "b"\n\nmsgid "cat"\nmsgid_plural "cats"\nmsgstr[0] "Katze"\nmsgstr[1] "Katzen"\n'
    )
    assert pairs_of(tmp_path, "a.po", po([("c", "")]) + more) == [
        ("c", ""),
        ("a", ""),
        ("cat", "Katze"),
        ("cats", "Katzen"),
    ]
    assert pairs_of(tmp_path, "a.xlf", xliff([("a", "a")]).replace("<target>", '<target state="new">')) == [("a", "")]
    assert pairs_of(tmp_path, "a.tmx", tmx(unit("a", "b") + unit("c", "d", ("en", "fr")))) == [("a", "b"), ("c", "")]


def test_inline_codes_separate_words_and_keep_format_fields(tmp_path):
    source = 'one<ph>&lt;br/&gt;</ph>two, <ph>%s</ph> and <ph equiv="{{n}}"/>, <bpt>b</bpt>W<ept>b</ept>ord'
    assert pairs_of(tmp_path, "a.tmx", tmx(unit(source, "b"))) == [("one two, %s and {{n}}, Word", "b")]


def test_a_repeated_message_and_an_odd_header(tmp_path):
    text = po([("a", "b"), ("a", "c")]).replace('"Lang', '"PO-Revision-Date: today\\n"\n"Lang')
    assert pairs_of(tmp_path, "a.po", text) == [("a", "b"), ("a", "c")]


def test_an_id_is_indonesian_only_if_nothing_else_is(tmp_path):
    for header, expected in (
        ("id,English,Indonesian", "anjing"),
        ("source_id,source,target", "anjing"),
        ("id,en,notes", "1"),
    ):
        (path := tmp_path / "a.csv").write_text(f"{header}\n1,dog,anjing\n")
        assert list(read_corpus(path, ("en", "id"))) == [("dog", expected)]


def test_stray_quotes_in_a_scripts_table_join_no_lines(tmp_path):
    assert pairs_of(tmp_path, "a.tsv", '"Hello\tHallo\nthere"\tda\n') == [('"Hello', "Hallo"), ('there"', "da")]


BOMB = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "a\tb\nc\nd\te\n", "a.tsv, line 2: 1 cells where there should be 2"),
        ("a.tsv", "a\tb\nc\td\te\n", "line 2: 3 cells"),
        ("a.tsv", "a\tb\tc\n", "line 1: cannot tell which columns"),
        ("a.tsv", "en\tfr\na\tb\n", "line 1: cannot tell which columns"),
        ("a.tsv", "en-US\ten-GB\tde\n", "line 1: both en-US and en-GB are en"),
        ("a.tsv", b"a\tb\nsch\xf6n\tc\n", "line 2: not UTF-8"),
        ("a.tsv", "a\tb\n" + "c" * (MAX_LINE_BYTES + 1), "line 2, is longer than"),
        ("a.csv", "en,de\na,b\nc, d,e\n", "line 3: 3 cells"),
        ("a.csv", 'en,de\na,b\n"c,d\ne,f\n', "line 3: unexpected end of data"),
        ("a.csv", "a,b;c\n", "cannot tell what separates"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "a",\n', "line 2: not JSON"),
        ("a.jsonl", '{"translation": {"en": "a", "fr": "b"}}', "line 1: it has en, fr, but no de"),
        ("a.jsonl", '{"en": 1, "de": "b"}', "line 1: its en is not a string"),
        ("a.jsonl", '{"en": "\\ud800", "de": "b"}', "line 1: .*surrogate"),
        ("a.jsonl", "[" * 100_000, "line 1: it is nested too deeply"),
        ("a.tmx", tmx(unit("a", "b") + "<tu>\n"), "line 4: cannot be read as XML"),
        ("a.tmx", tmx(unit("a", "b", ("en", "fr"))), "has en, fr, and no unit in both en and de"),
        ("a.tmx", tmx(unit("<hi>" * 300 + "</hi>" * 300, "b")), "line 2: cannot be read as XML: .*depth"),
        ("a.tmx", tmx(unit("&e9;", "b"), f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{BOMB}]>'), "cannot be read as XML"),
        ("a.tmx", tmx(unit("&x;", "b"), '<!DOCTYPE tmx [<!ENTITY x SYSTEM "secret.txt">]>'), "[Ee]ntity"),
        ("a.tmx", tmx(unit("&x;", "b"), '<!DOCTYPE tmx SYSTEM "secret.dtd">'), "[Ee]ntity"),
        ("a.tmx", xliff(PAIRS), "its root is <xliff>"),
        ("a.xlf", xliff(PAIRS, "en", "fr"), "line 1: it is en to fr, not en to de"),
        ("a.po", po(PAIRS, "fr"), "to fr, not en to de"),
        ("a.po", po([("a", "b")]) + "oops\n", "line 7: not a valid PO entry"),
        ("a.po", po([("a", "b")]).replace('"a"', '"a" b'), "line 5: not a valid PO entry"),
        ("a.csv", "en,de\n", "holds no pairs"),
        ("a.tsv", "Open\tÖffnen\nEnglish\tDeutsch\nQuit\tBeenden\n", "line 2: is this a header or a pair"),
        ("a.csv", "German,Notes\nHund,dog\n", "line 1: cannot tell which columns"),
        ("a.csv", '"Hello,Hallo\nDog,Hund\nthere",da\n', "line 1: a quote seems to join"),
        ("a.tsv", "a\tb\nc\td\n".encode("utf-16-le"), "UTF-16"),
        ("a.xlf", xliff(PAIRS).replace("<target>", '<target xml:lang="fr">'), "to fr, not en to de"),
        ("a.docx", "", "ends in none of .tsv"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_named_and_leave_nothing(tmp_path, name, content, message):
    (tmp_path / "secret.txt").write_text("secret")
    (tmp_path / "secret.dtd").write_text('<!ENTITY x "secret">')
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=message):
        prepare(tmp_path / "data", LANGUAGES, [tmp_path / name])
    assert len(list(tmp_path.iterdir())) == 3


def test_detokenising():
    pair = "It &apos;s a well @-@ known &quot; fact &quot; , isn &apos;t it ?", "Ja , ( fast ) ."
    assert list(detokenised([pair], LANGUAGES)) == [("It's a well-known \"fact\", isn't it?", "Ja, (fast).")]


@given(st.lists(st.text() | st.text(" the\tdog.\u2581\u00a0"), min_size=1))
def test_encoding_by_word_equals_encoding_by_line(data, texts):
    subwords, lines = Subwords.load(data), list(map(normalise, texts))
    flat, sizes = BlockEncoder(subwords)("\n".join(lines))
    assert [row.tolist() for row in np.split(flat, sizes.cumsum()[:-1])] == [
        [*ids, EOS] for ids in subwords.encode(lines)
    ]


def test_parallel_work_keeps_its_order_and_its_errors():
    assert list(in_parallel(lambda n: -n, range(500))) == [-n for n in range(500)]
    with pytest.raises(ZeroDivisionError):
        list(in_parallel(lambda n: 1 / (n - 400), range(500)))
