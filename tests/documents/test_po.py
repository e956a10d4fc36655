import io
import shutil
import subprocess

import pytest
from babel.messages.pofile import read_po
from hypothesis import given

from tests.documents.stand_ins import each_text, hostile, hostile_texts, runs_of, seeded, translated

HEADER = r"""msgid ""
msgstr ""
"Language: de_AT\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=n != 1;\n"

"""
TEMPLATE = r"""# A title
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#, c-format
msgid "one file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#, c-format
msgid "%d dog\n"
msgid_plural "%d dogs\n"
msgstr[0] ""
msgstr[1] ""
"""


def catalog(text):
    return read_po(io.StringIO(text), abort_invalid=True)


def message(text, *args):
    return catalog(translated("a.po", f'{HEADER}msgid "{text}"\nmsgstr ""\n', *args))[text].string


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_untranslated_entries_change(newline):
    entries = r"""#kept
msgid   "a"
msgstr "b"

#, fuzzy
#~ msgid "old"
#~ msgstr ""

#: a.c:1
#| msgid "before"
msgctxt "menu"
msgid ""
"\n"
"c <b>d</b>\t\"e\"\n"
msgstr ""

#, c-format
msgid "%s is f"
msgstr ""

msgid "bell\a"
msgstr ""
# the end
"""
    expected = entries.replace("#|", "#, fuzzy\n#|").replace("#, c-", "#, fuzzy, c-")
    expected = expected.replace('\\n"\nmsgstr ""', '\\n"\nmsgstr ""\n"\\n"\n"C <b>D</b>\\t\\"E\\"\\n"')
    expected = expected.replace('f"\nmsgstr ""', 'f"\nmsgstr "%s IS F"')
    assert translated("a.po", (HEADER + entries).replace("\n", newline)) == (HEADER + expected).replace("\n", newline)


@pytest.mark.parametrize(
    ("language", "files", "dogs"),
    [("de", "sp", "sp"), ("ja", "p", "p"), ("ru", "ppp", "spp"), ("ar", "pspppp", "pspppp")],
)
def test_plurals_follow_the_target_language(language, files, dogs):
    result = catalog(translated("a.pot", TEMPLATE, languages=("en", language)))
    assert (str(result.locale), result.num_plurals, result.charset) == (language, len(files), "utf-8")
    assert list(result["one file"].string) == [{"s": "ONE FILE", "p": "%d FILES"}[form] for form in files]
    assert list(result["%d dog\n"].string) == [{"s": "%d DOG\n", "p": "%d DOGS\n"}[form] for form in dogs]


def test_a_missing_header_is_added():
    result = catalog(translated("a.po", 'msgid "é"\nmsgstr ""'))
    assert (str(result.locale), result["é"].string, result["é"].fuzzy) == ("de", "É", True)


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("&File", "Datei", "&Datei"),
        ("Save _As", "Speichern als", "Speichern _als"),
        ("Cu&t %s", "%s austrennen", "%s aus&trennen"),
        ("_Open", "開く", "開く(_O)"),
        ("&Find", "Suchen & Finden", "Suchen && &Finden"),
    ],
)
def test_accelerators_are_put_back(source, translation, expected):
    label = source.replace("&", "").replace("_", "")
    assert message(source, each_text({label: translation}.get)) == expected


@pytest.mark.parametrize("text", ["R&D", "Set file_name", "call _exit", "A &amp; B"])
def test_other_marks_are_text(text):
    assert runs_of("a.po", f'msgid "{text}"\nmsgstr ""') == [text]


def test_html_gains_no_tag():
    assert message("<b>a</b>", each_text(lambda _: "<script>")) == "<b>&lt;script></b>"


@pytest.mark.parametrize("translation", ["%d in %s", "%s", "%s: %d%"])
def test_a_translation_with_other_fields_is_left_out(translation):
    source = f'{HEADER}#, c-format\nmsgid "%s has %d"\nmsgstr ""\n'
    assert translated("a.po", source, each_text(lambda _: translation)) == source


@pytest.mark.parametrize(("word", "charset"), [("ü", "ISO-8859-1"), ("語", "UTF-8")])
def test_the_charset_changes_only_if_it_must(word, charset):
    source = HEADER.replace("UTF-8", "ISO-8859-1") + 'msgid "é"\nmsgstr ""\n'
    expected = HEADER.replace("UTF-8", charset) + f'#, fuzzy\nmsgid "é"\nmsgstr "{word}"\n'
    assert translated("a.po", source.encode("latin-1"), each_text(lambda _: word)) == expected.encode(charset)


@seeded
@given(hostile_texts)
def test_a_translation_stays_one_string(text):
    assert message("a", hostile(text)).split() == f"{text}Zz{text}".replace("\0", " ").split()


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")
@pytest.mark.parametrize("language", ["de", "ja", "ru", "ar"])
def test_msgfmt_accepts_the_result(language):
    result = translated("a.pot", TEMPLATE, languages=("en", language))
    command = ["msgfmt", "-c", "--use-fuzzy", "-o", "-", "-"]
    assert b"FILES" in subprocess.run(command, input=result.encode(), capture_output=True, check=True).stdout
