import re

import pytest
from hypothesis import given

from tests.documents.stand_ins import each_text, hostile, hostile_texts, identity, runs_of, seeded, translated

FILE = "\ufeff7\n00:00:01,000 --> 00:00:02,500 X1:10\n{}\n\n8\n0:00:03.0 --> 0:00:04.0\n\n9\n0:0:5,0 --> 0:0:6,0\n42"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("cue", "runs", "expected"),
    [
        ("one two three\nfour", ["one two three four"], "ONE TWO\nTHREE FOUR"),
        ("- one\n-two three\nfour five", ["one", "two three four five"], "- ONE\n-TWO THREE\nFOUR FIVE"),
        ("{\\an8}<i>- one\n- two</i>", ["one", "two"], "{\\an8}<i>- ONE\n- TWO</i>"),
        (
            'one <font color="red">two\nsix</font> ten',
            ["one [OPEN]two six[CLOSE] ten"],
            'ONE <font color="red">TWO\nSIX</font> TEN',
        ),
        ("[a door]\none two\nTOM: three", ["[a door]", "one two", "TOM: three"], "[A DOOR]\nONE TWO\nTOM: THREE"),
        ("at 10:00:00,5", ["at 10:00:00,5"], "AT 10:00:00,5"),
    ],
)
def test_only_text_changes(cue, runs, expected, newline):
    source = FILE.format(cue).replace("\n", newline)
    assert runs_of("a.srt", source) == runs
    assert translated("a.srt", source) == FILE.format(expected).replace("\n", newline)
    assert translated("a.srt", source, identity) == source


@pytest.mark.parametrize("gap", ["", "\n", "\n\n"])
def test_the_next_cues_number_is_not_translated_as_text(gap):
    source = f"1\n00:00:01,000 --> 00:00:02,000\nOne\n{gap}2\n00:00:03,000 --> 00:00:04,000\nTwo\n"
    assert runs_of("a.srt", source) == ["One", "Two"]
    assert translated("a.srt", source) == source.upper()


def cues(*texts):
    return "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(texts, 1))


def test_a_sentence_that_spans_cues_is_translated_whole():
    source = cues("- No.\n- I have read", "the book,", "as you know.", "or not", "<i>at all</i>")
    assert runs_of("a.srt", source) == ["No.", "I have read the book, as you know.", "or not", "at all"]
    assert translated("a.srt", source, identity) == source
    source = cues("- I have read", "the old book.")
    german = each_text(lambda _: "Ich habe das alte Buch gelesen.")
    assert translated("a.srt", source, german) == cues("- Ich habe das", "alte Buch gelesen.")
    assert translated("a.srt", source, each_text(lambda _: "Gelesen.")) == cues("- Gelesen.", "…")


def test_a_line_that_grows_too_long_is_wrapped():
    half = "word word word word word"
    assert translated("a.srt", FILE.format("a"), each_text(lambda _: f"{half} {half}")) == FILE.format(
        f"{half}\n{half}"
    )


@seeded
@given(hostile_texts)
def test_a_translation_adds_no_cue_or_tag(text):
    start, end = FILE.split("{}")
    result = translated("a.srt", FILE.format("a <i>b</i>\nc"), hostile(text))
    assert result.startswith(start)
    assert result.endswith(end)
    cue = result.removeprefix(start).removesuffix(end)
    assert all(line.strip() for line in cue.split("\n"))
    assert re.findall(r"<[/!\w]+>?|\{\\|-->", cue) == ["<i>", "</i>"]
