import gzip
import subprocess
import sys
from pathlib import Path
from unicodedata import normalize

import pytest

from nat_ctc.documents import is_document
from nat_ctc.documents.languages import same_language
from tests.documents.stand_ins import each_text, runs_of, translated, upper


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.HTML", True), ("a.b.po.gz", True), ("a.Md.XZ", True), ("a.md.txt", False), ("po.gz", False), ("-", False)],
)
def test_documents_are_known_by_their_suffix(name, expected):
    assert is_document(Path(name)) is expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("de-AT", "de", True),
        ("DE", "de_DE.UTF-8", True),
        ("zh-Hans", "zh_CN", True),
        ("iw", "he", True),
        ("tgt", "tgt", True),
        ("pt-PT", "pt_BR", False),
        ("zh-Hant", "zh_CN", False),
        ("", "de", False),
    ],
)
def test_language_codes(first, second, expected):
    assert same_language(first, second) is expected


CUES = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:03,000 --> 00:00:04,000\n{}\n"


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accents_may_be_composed_or_not(form):
    def check(name, source, expected):
        longer = each_text(lambda text: "Big " + normalize("NFC", text))
        assert expected in normalize("NFC", translated(name, normalize(form, source), longer))

    check("a.md", "# Café\n\n[It](#café)\n", "(#big-café)")
    check("a.po", 'msgid "_Édition"\nmsgstr ""\n', 'msgstr "Big _Édition"')
    check("a.po", 'msgid "Résumé&s"\nmsgstr ""\n', 'msgstr "Big Ré&sumés"')
    subtitles = normalize(form, CUES.format("We met at the café", "near here.\nRENÉ: Did we?"))
    assert runs_of("a.srt", subtitles) == ["We met at the café near here.", "RENÉ: Did we?"]
    assert translated("a.srt", subtitles, lambda runs: runs) == subtitles


def test_a_compressed_file_is_read():
    assert translated("a.md.gz", gzip.compress(b"# a")) == b"# A"


def test_a_document_is_one_batch_without_repeats():
    calls = []
    translated("a.md", "a\n\n![b](u)\n\n<p title=c>a", lambda runs: calls.append(runs) or upper(runs))
    assert calls == [[["a"], ["b"], ["c"]]]


@pytest.mark.parametrize("name", ["a.html", "a.md", "a.srt"])
def test_an_empty_file_stays_empty(name):
    assert translated(name, "") == ""


def test_an_empty_translation_leaves_the_source():
    assert translated("a.md", "- a\n- b", each_text(lambda _: " ")) == "- a\n- b"


_CUE = b"1\n00:00:01,000 --> 00:00:02,000\na\n\n"


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("a.html", b"<p>\n\xe9", "line 2: not UTF-8"),
        ("a.md", b"a\n\n\xff", "line 3: not UTF-8"),
        ("a.po", b'msgid "a"\nmsgstr "b\n', "line 2: not a keyword with a quoted string"),
        ("a.po", b'msgid "a"\nmsgstr ""\nmsgstr ""\n', "line 3: unexpected line"),
        ("a.po", b'msgid "a"\nmsgstr ""\n\nmsgid "b"\n', "line 4: this entry has no msgstr"),
        ("a.po", b'msgid "a"\n# b\nmsgid "c"\nmsgstr ""', "line 1: this entry has no msgstr"),
        ("a.po", b'msgid ""\nmsgstr "Language: fr\\n"', "line 1: its target language is fr, but the model's is de"),
        ("a.po", b'msgid ""\nmsgstr "Language: de\\nPlural-Forms: nplurals=2; plural=n ? ;"', "line 1: .*Plural-Forms"),
        ("a.po", b'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=odd"', "line 3: unknown encoding odd"),
        ("a.xlf", b"<xliff>\n<file></xliff>", "line 2: not valid XML: mismatched tag"),
        ("a.xlf", b"", "line 1: not valid XML"),
        ("a.xlf", b"\n<tmx/>", "line 2: not XLIFF"),
        ("a.xlf", b"<xliff>\n<file target-language='fr'/></xliff>", "line 2: its target language is fr"),
        ("a.xlf", b"<xliff version='2.0' srcLang='fr'/>", "line 1: its source language is fr"),
        ("a.xlf", b"<xliff><file>\n<trans-unit/></file></xliff>", "line 2: this <trans-unit> has no <source>"),
        ("a.srt", b"plain text", "line 1: expected a timing"),
        ("a.srt", _CUE + b"2\n00:00:03 --> 00:00:04\nb", "line 6: expected a timing"),
        ("a.srt", _CUE + b"2\nb", "line 6: expected a timing"),
    ],
)
def test_an_error_gives_its_line_and_cause(name, source, message):
    with pytest.raises(ValueError, match=f"{name}, {message}"):
        translated(name, source, lambda runs: pytest.fail("a faulty file was translated"))


def test_no_parser_is_imported_before_it_is_needed():
    code = "import sys, nat_ctc.documents; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"babel", "markdown_it", "numpy", "polib", "pysubs2", "torch"} & set(modules)
