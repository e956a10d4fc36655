"""Markup, numbers, capitals and glossaries, around a stand-in for a model and with the bundled one."""

import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nat_ctc import Translator
from nat_ctc.text.augmentation import training_pair
from nat_ctc.text.glossary import Glossary, inflection_pattern
from nat_ctc.text.lexicon import Lexicon
from nat_ctc.text.markup import Role, Tag, parse, unparse
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import HINT_MARKS, PLACEHOLDERS, UNK, Subwords
from nat_ctc.text.translations import Translation, copy_of, join, word_links
from nat_ctc_data_prep import grammar

PAIRS = grammar.pairs(1000)
SUBWORDS = Subwords.train([line for pair in PAIRS for line in pair] + ["0123456789 (!?)"], 600)
SEGMENTER = Segmenter(SUBWORDS, ("en", "de"), True)


def copied(line, segmenter=SEGMENTER):
    [segments] = segmenter.split([line])
    return join(segmenter, segments, [[copy_of(segment)] for segment in segments])[0].text


def answered(line, answer, segmenter=SEGMENTER):
    """The line's translation, if the model says `answer`, in which ① is the first placeholder."""
    [segments] = segmenter.split([line])
    [ids] = SUBWORDS.encode([re.sub("[①-⑧]", "\r", answer)])
    ids = segmenter.fill(ids, (PLACEHOLDERS[ord(mark) - ord("①")] for mark in re.findall("[①-⑧]", answer)))
    return join(segmenter, segments, [[Translation(ids, 0.0, [0.0] * len(ids))]])[0].text


@pytest.fixture(scope="module")
def translator():
    return Translator()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("<p>The dog is tired.</p>", "<p>Der Hund ist müde.</p>"),
        ("Where <b>is</b> he?", "Wo <b>ist</b> er?"),
        ("The dog is **big**.", "Der Hund ist **groß**."),
        ("I have <i>read</i> the <b>book</b>.", "Ich habe das <b>Buch</b> <i>gelesen</i>."),
        (
            "<!-- note --><button disabled class='a'>It is cold.</button>",
            "<!-- note --><button disabled class='a'>Es ist kalt.</button>",
        ),
        ("It is cold.<br>The dog is tired.", "Es ist kalt.<br>Der Hund ist müde."),
        ("\t  * The dog is tired.", "\t  * Der Hund ist müde."),
        ("## The dog is tired.", "## Der Hund ist müde."),
        ("The d\xadog is\u200b \x1b[31mtired\x1b[0m.\0\u200e\u2060", "Der Hund ist müde."),
        ("WHERE IS THE DOG?", "WO IST DER HUND?"),
        ("The dog is VERY tired.", "Der Hund ist SEHR müde."),
        ("It costs 1,500 dollars.", "Es kostet 1.500 Dollar."),
        ("It costs <b>19</b>.99 dollars.", "Es kostet <b>19</b>,99 Dollar."),
        ("It costs 20 €.", "Es kostet 20 €."),
    ],
)
def test_the_bundled_model(translator, line, expected):
    assert translator.translate([line]) == [expected]
    assert translator.candidates([line])[0][0].text == expected


def test_alignments_follow_words_that_move(translator):
    [[best]] = translator.candidates(["I have read the book."])
    source, target = "I have read the book.".split(), best.text.split()
    assert {("read", "gelesen."), ("book.", "Buch"), ("I", "Ich")} <= {
        (source[i], target[j]) for i, j in best.alignment
    }


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "a 1,500 b 1.250 mg c 1,234,567.89 d .5 e $5.50 f 2.5%",
            "a 1.500 b 1,250 mg c 1.234.567,89 d 0,5 e $5,50 f 2,5%",
        ),
        ("a 1.5-2.5 b [1,000] c USD 2.5 d Spain 1.5 million", "a 1,5-2,5 b [1.000] c USD 2,5 d Spain 1,5 million"),
        ("the 3rd of 5kg, the 21st.", "the 3. of 5 kg, the 21."),
        ("on February 18, 2020, or 3 May, or Sept. 1st", "on 18. Februar 2020, or 3. Mai, or 1. September"),
        ("ON FEBRUARY 18TH, 2020, IT COSTS 2.5 MORE", "ON 18. FEBRUAR 2020, IT COSTS 2,5 MORE"),
        ("give Tom 2.50 dollars on Monday 2.5 or 1,920x1,080", "give Tom 2,50 dollars on Monday 2,5 or 1.920x1.080"),
        ("Ubuntu 22.04, the version is 2.10, version <b>3.1</b>, HTTP/1.1, torch==2.1, upgrade from 1.2 to 1.3", None),
        ("from 9.30 to 11.45 pm, call 555.0199", "from 21:30 to 23:45, call 555.0199"),
        ("at 7:30 p.m. or 7:30 a.m. Monday, or 12 AM, or 12pm.", "at 19:30 or 07:30 Monday, or 00:00, or 12:00."),
        (
            "a 9 to 5 pm, a 7-9 p.m., a 10 to 12 pm, a 8 p.m.",
            "a 09:00 to 17:00, a 19:00-21:00, a 10:00 to 12:00, a 20:00.",
        ),
        (
            "It is 8 p.m. The dog has 5 amps at <b>1:05:09 P.M.</b> now",
            "It is 20:00. The dog has 5 amps at <b>13:05:09</b> now",
        ),
        ("at <b>7:30</b> pm", "at <b>19:30</b> pm"),
        ("a <b>19</b>.99 b 1,<b>500</b> c $1.<sup>99</sup>", "a <b>19</b>,99 b 1.<b>500</b> c $1,<sup>99</sup>"),
        (
            "a 1,500<sup>2</sup> b 1<sup>st</sup> c <i>a <b>1</b>.5</i>",
            "a 1.500<sup>2</sup> b 1<sup>.</sup> c <i>a <b>1</b>,5</i>",
        ),
        ("in 2020.<sup>1</sup> A version <b>3</b>.1", None),
        ("in March 15 dogs came", None),
        ("on February 31, 2020", None),
        ("version 3.14 or v1.2, a 1.2.3, on Windows 8.1, see section 2.5 and 2.6", None),
        ("at 10.30 or 9.15 GMT or 10:30, on 10.0.0.1, a 18.02.2020, a 1,2,3", None),
        ("a {a very good dog} <I do not know> a<b so c>d & so/on, 2*3_4 | x", None),
    ],
)
def test_numbers_take_the_targets_notation_and_labels_do_not(line, expected):
    assert copied(line) == (expected or line)


def test_other_languages_have_their_own_notation():
    assert copied("a 1.500,25", Segmenter(SUBWORDS, ("de", "en"), True)) == "a 1,500.25"
    assert copied("a 1,500.25", Segmenter(SUBWORDS, ("en", "fr"), True)) == "a 1\u202f500,25"
    assert copied("a 1,500 on May 3", Segmenter(SUBWORDS, ("en", "tgt"), True)) == "a 1,500 on May 3"


def test_spans_keep_their_roles():
    assert answered("The %d dogs see %s.", "Der ⑤ sieht ① Hunde.") == "Der %d sieht %s Hunde."
    assert answered("The {a} dogs see {b}.", "Der ⑥ sieht ⑤ Hunde.") == "Der {b} sieht {a} Hunde."
    assert answered("1 a 2 a 3 a 4 a 5 a 6", "① b ③ b ② b ④ b ② b ①") == "1 b 2 b 3 b 4 b 5 b 6"
    assert answered("the 3rd dog", "der ①. Hund") == "der 3. Hund"
    assert answered("the 3<sup>rd</sup> dog", "der ①. Hund") == "der 3<sup>.</sup> Hund"


@pytest.mark.parametrize("field", ["%d", "%lld", "%(n)d", "%1$u", "{count}", "{{ n }}"])
def test_the_model_reads_a_count_as_a_number(field):
    assert SEGMENTER.split([f"{field} dogs"])[0][0].ids == SEGMENTER.split(["3 dogs"])[0][0].ids


def read(line):
    """The sentences that the model gets, with # for each placeholder."""
    [segments] = SEGMENTER.split([line])
    ids = ([SUBWORDS.gap if symbol in PLACEHOLDERS else symbol for symbol in each.ids] for each in segments)
    return ["".join(SUBWORDS.spell(each)).replace("\r", "#").strip() for each in ids if each]


@pytest.mark.parametrize(
    ("line", "sentences"),
    [
        ("<video autoplay muted>A dog.</video>", ["A dog."]),
        ('<a @click="go" [x]="y">A</a> <0>dog</0>.', ["A dog."]),
        ("<!-- a -- b --><![CDATA[A dog.]]>", ["A dog."]),
        ("A __very big__ [dog][1] sees ``a`b``.", ["A very big dog sees #."]),
        ("(1) A dog.", ["A dog."]),
        ("A dog\t A cat", ["A dog", "A cat"]),
        ("| A dog | A cat |", ["A dog", "A cat"]),
        ("A dog.[1] A cat.<sup>2</sup>", ["A dog.", "#", "A cat.", "#"]),
        ("H<sub>2</sub>O or CO<sub>2</sub> in m<sup>2</sup>, 10<sup>6</sup> dogs", ["# or # in #, # dogs"]),
        ("A dog<sup>2</sup> sees <kbd>Ctrl</kbd>+<kbd>C</kbd>.", ["A dog # sees #."]),
        ('<a href="/">A dog</a> | <a href="/a">A cat</a>', ["A dog", "A cat"]),
        ("<select><option>A dog</select><button>A cat</button> sees <button>", ["A dog", "A cat", "sees #"]),
        ("A dog<!-- a --> sees <!-- b --> a <i></i> cat. <!-- c --> A man.", ["A dog sees a cat.", "A man."]),
    ],
)
def test_the_model_reads_no_markup_and_the_spacing_stays(line, sentences):
    assert read(line) == sentences
    assert copied(line) == line


def test_references_inside_a_word_are_read_as_letters():
    assert copied("The K&ouml;nig&#39;s dog &amp; &#39;cat&#39;") == "The König's dog &amp; &#39;cat&#39;"


def test_no_space_is_left_before_a_full_stop():
    assert answered("The dog sees 5.", "Der Hund sieht ① .") == "Der Hund sieht 5."


def test_an_all_caps_passage_ends_before_a_word_such_as_i():
    [[segment]] = SEGMENTER.split(["THE DOG: I see"])
    assert [passage.end for passage in segment.capitals] == [len(SUBWORDS.encode(["The dog"])[0])]


def test_a_short_word_in_capitals_can_be_a_sentence():
    assert read("HE!") == ["He!"]


def test_alignments_skip_invisible_characters():
    line = "The d\xadog sees a cat."
    [segments] = SEGMENTER.split([line])
    [joined] = join(SEGMENTER, segments, [[copy_of(segment)] for segment in segments])
    assert word_links(SEGMENTER, line, segments, joined) == [(word, word) for word in range(5)]


def test_an_element_whose_word_was_dropped_gets_a_word_and_not_a_hyphen():
    assert re.search(r"<b>\w+</b>", answered("The dog sees a <b>big</b> cat.", "The dog-cat sees."))


def test_a_sentence_with_words_never_loses_them_all():
    assert answered("Simply.", ".") == "Simply."


def shape(marked):
    """Each tag with the element around it; and the elements that hold text or a word."""
    parents, stack, filled = {}, [None], set()
    for item in marked:
        if isinstance(item, Tag):
            assert item not in parents
            parents[item] = stack.pop() if item.role == Role.CLOSE else stack[-1]
            stack += [item] * (item.role == Role.OPEN)
        if item.role == Role.WORD if isinstance(item, Tag) else item.strip():
            filled.update(stack)
    assert stack == [None]
    return parents, filled


TEXTS = st.sampled_from(["dog", " ", "The cat. ", "a ", "5", " 1,500 ", "BIG DOG", ", ", "🙂", "x" * 150, "<b>", "%s"])
LEAVES = (TEXTS | st.sampled_from([Role.VOID, Role.BREAK, Role.WORD]).map(lambda role: Tag(role, "<x/>"))).map(
    lambda x: [x]
)
RUNS = st.recursive(
    LEAVES,
    lambda runs: (
        st.lists(runs, max_size=4).map(lambda parts: [item for part in parts for item in part])
        | runs.map(lambda run: [Tag(Role.OPEN, "<a>"), *run, Tag(Role.CLOSE, "</a>")])
    ),
    max_leaves=14,
)
SYMBOLS = st.integers(UNK, len(SUBWORDS) - 1) | st.sampled_from([*PLACEHOLDERS, *HINT_MARKS, SUBWORDS.space])


@settings(max_examples=600)
@given(RUNS, st.lists(SYMBOLS, max_size=12), st.booleans(), st.booleans())
def test_elements_keep_their_nesting_and_stay_filled_whatever_the_model_says(run, tokens, placeholders, hints):
    segmenter = Segmenter(SUBWORDS, ("en", "de"), placeholders, hints, Glossary([("cat", "Mieze")], "en"))
    [segments] = segmenter.split([run])
    [joined] = join(segmenter, segments, [[Translation(tokens, 0.0, [0.0] * len(tokens))]] * len(segments))
    (parents, filled), (found, found_filled) = shape(run), shape(joined.marked)
    assert found == parents and filled <= found_filled


@given(
    st.lists(
        st.sampled_from(["<b>", "</b>", "<i>", "</i>", "<code>", "</code>", "**", "`", "[", "](a)", "a", " ", "<p>"])
    )
)
def test_any_text_parses_into_balanced_tags(parts):
    marked = parse("".join(parts))
    assert unparse(marked) == "".join(parts)
    shape(marked)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"<b> </b> <i> </i> <b>1</b> <i>st</i> `a` 1 500 . , $ H + pm".split(), " "]), max_size=9)
)
def test_numbers_and_formulas_keep_their_tags_and_digits(parts):
    run = parse("".join(parts))
    [segments] = SEGMENTER.split([run])
    [joined] = join(SEGMENTER, segments, [[copy_of(segment)] for segment in segments])
    assert shape(joined.marked)[0] == shape(run)[0]
    assert "pm" in parts or re.findall("[1-9]", joined.text) == re.findall("[1-9]", "".join(parts))


@pytest.mark.parametrize(
    "unit",
    [
        "1.",
        "a.",
        "a. ",
        "<b>",
        "<b>a</b> ",
        "*a ",
        "a_",
        "1 ",
        "A B ",
        "a/",
        "[",
        "a'",
        "<!--",
        "<b>1</b>",
        "H<b>1</b>",
    ],
)
def test_a_long_line_of_one_pattern_loses_nothing(unit):
    assert copied(unit * 3000).replace(" ", "") == unit.replace(" ", "") * 3000


def test_deep_nesting():
    assert copied(line := f"a {'<b>' * 2000}dog{'</b>' * 2000} b") == line


def test_terms_match_whole_words_longest_first_in_any_case_and_number():
    terms = {"order": "Auftrag", "purchase order": "Bestellung", "order form sheet": "Blatt", "entry": "Eintrag"}
    glossary = Glossary((terms | {"IT": "EDV", "Apple": "Apple", "apple": "Apfel", "C++": "C++"}).items(), "en")
    line = "Purchase Orders, a border, ENTRIES; it is IT. An apple by Apple in C++. A purchase order form sheet"
    assert [(line[start:end], target) for start, end, target in glossary.find(line)] == [
        *[("Purchase Orders", "Bestellung"), ("ENTRIES", "Eintrag"), ("IT", "EDV"), ("apple", "Apfel")],
        *[("Apple", "Apple"), ("C++", "C++"), ("order form sheet", "Blatt")],
    ]
    assert all(inflection_pattern("Entwurf").search(text) for text in ("Entwürfe", "Entwurfszeit", "Gesetzentwurf"))
    assert all(inflection_pattern(term).fullmatch(term) for term in ("Seiten-Layout", "Eingabe/Output"))


@pytest.mark.parametrize("hints", [False, True])
def test_terms_match_across_hyphens_and_tags_and_with_an_inner_plural(hints):
    glossary = Glossary([("big dog", "Dogge"), ("point of sale", "Kasse")], "en")
    segmenter = Segmenter(SUBWORDS, ("en", "de"), True, hints, glossary)
    assert copied("a big-dog sees points of sale", segmenter) == "a Dogge sees Kasse"
    assert copied("a <b>big</b> dog sees", segmenter) == "a <b>Dogge</b> sees"


def test_an_element_around_a_term_holds_only_the_term():
    segmenter = Segmenter(SUBWORDS, ("en", "de"), True, True, Glossary([("dog", "Köter")], "en"))
    assert answered("<b>dog</b> sees", "Köter sieht eine Katze", segmenter) == "<b>Köter</b> sieht eine Katze"


def test_a_term_takes_the_place_of_the_models_word():
    segmenter = Segmenter(SUBWORDS, ("en", "de"), True, True, Glossary([("dog", "Köter")], "en"))
    [[segment]] = segmenter.split(["The dog sees a cat."])
    assert "".join(SUBWORDS.spell(segment.ids)) == " The\x1c dog\x1d Köter\x1e sees a cat."
    for answer, expected in [
        ("Des Köters Katze.", "Des Köters Katze."),
        ("Der Köter Köter sieht eine Katze.", "Der Köter sieht eine Katze."),
        ("The dog sees a cat.", "The Köter sees a cat."),
    ]:
        assert answered("The dog sees a cat.", answer, segmenter) == expected
    assert copied("See dog.example.org", segmenter) == "See dog.example.org"


@pytest.mark.parametrize(
    "content",
    [
        "en,de\npurchase order,Bestellung\n",
        "\ufeffpurchase order\tBestellung\r\n",
        "Translation;Term\nBestellung;purchase order",
        "Source term,Target term\npurchase order,Bestellung",
    ],
)
def test_a_glossary_file_equals_a_mapping(tmp_path, content):
    (path := tmp_path / "terms.csv").write_text(content, "utf-8")
    line = ["Open the <b>purchase order</b>."]
    [found] = Translator(glossary=path).translate(line)
    assert "<b>Bestellung</b>" in found
    assert Translator(glossary={"purchase order": "Bestellung"}).translate(line) == [found]


@pytest.mark.parametrize(
    ("terms", "message"), [([("a", "b"), ("a", "c")], "both 'b' and 'c'"), ([("a", " ")], "only one side")]
)
def test_a_faulty_glossary_is_named(terms, message):
    with pytest.raises(ValueError, match=message):
        Glossary(terms, "en")


def test_training_hints_are_in_the_target_and_tags_are_in_neither_side():
    lexicon, segmenter = Lexicon(*zip(*PAIRS, strict=True)), Segmenter(SUBWORDS, ("en", "de"), True, True)
    assert lexicon.translations["lamp"][0] == "Lampe"
    hinted = 0
    for seed, pair in enumerate(PAIRS[:100]):
        source, target = (
            "".join(SUBWORDS.spell(ids)) for ids in training_pair(segmenter, *pair, Random(seed), lexicon)
        )
        hinted += len(hints := re.findall("\x1d (.*?)\x1e", source))
        assert all(inflection_pattern(hint).search(target) for hint in hints)
    assert hinted > 50
    tagged = training_pair(segmenter, "A <b>dog</b>.", "Ein <b>Hund</b>.", None)
    assert list(tagged) == SUBWORDS.encode(["A dog.", "Ein Hund."])
