import json

import pytest

from tests.data_prep.corpus_files import pairs_of, po, tmx, unit, xliff


def files(code):
    return {
        "a.po": po([("a", "b")], code),
        "a.tmx": tmx(unit("b", "a", (code, "en"))),
        "a.xlf": xliff([("b", "a")], code, "en"),
        "a.csv": f"{code},en\nb,a\n",
        "a.jsonl": json.dumps({code: "b", "en": "a"}),
    }


@pytest.mark.parametrize(
    ("code", "language"),
    [
        ("zh-Hans-CN", "zh_CN"),
        ("zh_CN", "zh_Hans"),
        ("zh-Hant", "zh_TW"),
        ("zh-CHT", "zh_TW"),
        ("cmn_Hans", "zh"),
        ("zh", "zh_TW"),
        ("sr@latin", "sr_Latn"),
        ("sr_RS.UTF-8@latin", "sr_Latn"),
        ("uz@cyrillic", "uz_Cyrl"),
        ("sh", "sr_Latn"),
        ("de_DE@euro", "de"),
        ("ca@valencia", "ca"),
        ("iw", "he"),
        ("he-IL", "iw"),
        ("in-ID", "id"),
        ("ji", "yi"),
        ("tl", "fil"),
        ("no", "nb"),
        ("nb-NO", "no"),
        ("ger", "de"),
        ("arb_Arab", "ar"),
        ("de-CH-1996", "de_CH"),
        ("es-419", "es"),
        ("Chinese (Traditional)", "zh_TW"),
        ("Brazilian Portuguese", "pt_BR"),
        ("हिन्दी", "hi"),
    ],
)
def test_codes_of_one_language_match(tmp_path, code, language):
    for name, text in files(code).items():
        assert pairs_of(tmp_path, name, text, ("en", language)) == [("a", "b")], name


@pytest.mark.parametrize(
    ("code", "language"),
    [
        ("zh-Hant", "zh_CN"),
        ("zh-TW", "zh_Hans"),
        ("sr@latin", "sr_Cyrl"),
        ("pt-PT", "pt_BR"),
        ("Portuguese (Portugal)", "pt_BR"),
        ("nn", "nb"),
        ("yue", "zh"),
        ("bs", "hr"),
    ],
)
def test_other_scripts_regions_and_languages_do_not(tmp_path, code, language):
    for name, text in files(code).items():
        with pytest.raises(ValueError, match=language):
            pairs_of(tmp_path, name, text, ("en", language))


def test_the_closest_code_wins(tmp_path):
    text = "zh,zh-Hant-TW,zh-Hans-CN,en\nany,traditional,simplified,a\n"
    for language, expected in (("zh", "any"), ("zh_TW", "traditional"), ("zh_CN", "simplified")):
        assert pairs_of(tmp_path, "a.csv", text, ("en", language)) == [("a", expected)]
    assert pairs_of(tmp_path, "a.xlf", xliff([("a", "b")], "pt", "pt-BR"), ("pt_BR", "pt")) == [("b", "a")]


def test_names_that_are_no_language_match_themselves(tmp_path):
    assert pairs_of(tmp_path, "a.csv", "simple_text,complex_text\nb,a\n", ("complex", "simple")) == [("a", "b")]
