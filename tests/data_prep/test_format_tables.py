import csv

import pytest

from tests.data_prep.corpus_files import pairs_of, table

SENTENCES = [(f"The dog has {n} bones.", f"Der Hund hat {n} Knochen.") for n in range(8)]
GERMAN_FIRST = [pair[::-1] for pair in SENTENCES]


@pytest.mark.parametrize(
    "header",
    [
        "Translation;Original",
        "Ziel;Quelle",
        "output;input",
        "ÜBERSETZUNG;Ausgangstext",
        "Texte cible;Texte source",
        "Перевод;Оригинал",
        "訳文;原文",
        "msgstr;msgid",
        "Target (new);Source (raw)",
        "translated_text;original_text",
        "Deutsch;Original",
        "Source (German);Target (English)",
        "source_de;target_en",
        "Source [de-DE];Target [en-US]",
        "German (source);English (target)",
        "German translation;English original",
    ],
)
def test_a_header_puts_the_columns_the_right_way_round(tmp_path, header):
    assert pairs_of(tmp_path, "a.csv", f"{header}\n" + table(GERMAN_FIRST, delimiter=";")) == SENTENCES


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("Source;Quelle", 1),
        ("Translation;Text", 1),
        ("Target language;Source language", 1),
        ("Source (French);Target (German)", 1),
        ("Allemand;Anglais", 1),
        ("fr;es", 1),
        ("to;from", 1),
        ("L2;L1", 1),
        ("0;1", 1),
        ("Fassung;Vorlage", 8),
        ("B;A", 8),
    ],
)
def test_an_ambiguous_header_is_reported(tmp_path, header, rows):
    with pytest.raises(ValueError, match="line 1: cannot tell which columns") as error:
        pairs_of(tmp_path, "a.csv", f"{header}\n" + table(GERMAN_FIRST[:rows], delimiter=";"))
    assert all(repr(cell) in str(error.value) for cell in header.split(";"))


@pytest.mark.parametrize(
    "pairs",
    [
        [("Hi.", "Hallo!"), *SENTENCES],
        [("dog", "Hund"), *SENTENCES],
        [("OK", "OK"), *SENTENCES],
        [("English is easy", "Englisch ist leicht"), *SENTENCES[:2]],
        [("Source code", "Quellcode"), *[("Open", "Öffnen"), ("Input", "Eingabe")] * 4],
        [("hat", "Hut"), ("cat", "Katze")],
    ],
)
def test_a_short_first_pair_is_no_header(tmp_path, pairs):
    assert pairs_of(tmp_path, "a.tsv", table(pairs, delimiter="\t")) == pairs


def test_several_columns_for_one_role(tmp_path):
    assert pairs_of(tmp_path, "a.csv", "original,target,source\nx,Hund,dog\n") == [("dog", "Hund")]
    with pytest.raises(ValueError, match="both original and source are en"):
        pairs_of(tmp_path, "a.csv", "original,translation,source\ndog,Hund,Wikipedia\n")


def test_rows_that_declare_their_languages(tmp_path):
    text = "source_lang,target_lang,source,target\nde,en,Hund,dog\nen,de,cat,Katze\n"
    assert pairs_of(tmp_path, "a.csv", text) == [("dog", "Hund"), ("cat", "Katze")]


def test_a_repeated_header(tmp_path):
    assert pairs_of(tmp_path, "a.csv", "en,de\na,b\nen,de\nc,d\n") == [("a", "b"), ("c", "d")]
    with pytest.raises(ValueError, match="line 3: the header comes again in another order"):
        pairs_of(tmp_path, "a.csv", "en,de\na,b\nde,en\nd,c\n")


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("header", [[], [("en", "de")]])
def test_a_line_break_in_one_cell_of_a_row(tmp_path, header, delimiter, quoting):
    broken = [
        ("Dear Tom,\nthank you.", "Lieber Tom danke."),
        ("Yes; well, no.\nMaybe.", "Ja nein vielleicht."),
        ("Good. Very good.", "Gut.\nJa, sehr gut."),
        ("1,000 dogs\nbark.", "Tausend Hunde bellen."),
        ("One\n\ntwo.", "Eins zwei."),
    ]
    text = table([*header, *broken, *SENTENCES], delimiter=delimiter, quoting=quoting)
    joined = [tuple(" ".join(cell.split()) for cell in pair) for pair in broken]
    assert pairs_of(tmp_path, "a.csv", text) == [*joined, *SENTENCES]
