import gzip

import pytest

from tests.data_prep.corpus_files import pairs_of, po

ARABIC = "nplurals=6; plural=n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5;"
FEW = "n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2"


def with_header(text, line):
    return text.replace('"Language', f'"{line}\\n"\n"Language')


def plural_po(language, rule, forms):
    header = with_header(po([], language), f"Plural-Forms: {rule}") if rule else po([], language)
    translations = "".join(f'msgstr[{index}] "{form}"\n' for index, form in enumerate(forms.split()))
    return f'{header}\nmsgid "One file"\nmsgid_plural "%d files"\n{translations}'


@pytest.mark.parametrize(
    ("language", "rule", "forms", "plural"),
    [
        ("ar", ARABIC, "zero one two few many other", "few"),
        ("ar", "", "zero one two few many other", "few"),
        ("ru", f"nplurals=3; plural=(n%10==1 && n%100!=11 ? 0 : {FEW});", "one few many", "few"),
        ("pl", f"nplurals=3; plural=(n==1 ? 0 : {FEW});", "one few many", "few"),
        ("fr", "nplurals=2; plural=(n > 1);", "one other", "other"),
        ("fr", "", "one other", "other"),
        ("de", "nplurals=INTEGER; plural=EXPRESSION;", "one other", "other"),
        ("de", "nplurals = 2; plural = n == 1", "other one", "other"),
        ("sl", "nplurals=4; plural=n%100==1 ? 1 : n%100==2 ? 2 : n%100==3 || n%100==4 ? 3 : 0;", "x one two y", "y"),
        ("ja", "nplurals=1; plural=0;", "other", "other"),
        ("ja", "", "other", "other"),
    ],
)
def test_plurals_follow_the_header(tmp_path, language, rule, forms, plural):
    expected = [("One file", "one")] * ("one" in forms.split()) + [("%d files", plural)]
    text = plural_po(language, rule, forms)
    assert pairs_of(tmp_path, "a.po", text, ("en", language)) == expected
    assert pairs_of(tmp_path, "a.po", text, (language, "en")) == [pair[::-1] for pair in expected]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("", "3 plural forms, but no Plural-Forms"),
        ("three", "cannot be read: three"),
        ("nplurals=3; plural=open(n);", "cannot be evaluated"),
        ("nplurals=3; plural=n%0;", "cannot be evaluated"),
        ("nplurals=3; plural=n;", "beyond nplurals=3"),
    ],
)
def test_plural_forms_that_cannot_be_followed(tmp_path, rule, message):
    with pytest.raises(ValueError, match=rf"a.po, line \d+: .*{message}"):
        pairs_of(tmp_path, "a.po", plural_po("de", rule, "a b c"))


def declaring(charset, pairs):
    return with_header(po(pairs), f"Content-Type: text/plain; charset={charset}")


@pytest.mark.parametrize(
    ("charset", "text"),
    [("ISO-8859-1", "Größe"), ("ISO-8859-15", "5 €"), ("windows-1252", "„so“…"), ("KOI8-R", "да"), ("Shift_JIS", "表")],
)
def test_the_declared_charset_is_used(tmp_path, charset, text):
    content = gzip.compress(declaring(charset, [("a", text)]).encode(charset))
    assert pairs_of(tmp_path, "a.po.gz", content) == [("a", text)]


def test_only_the_header_declares_a_charset(tmp_path):
    pairs = [("Content-Type: text/html; charset=ISO-8859-1", "Größe")]
    assert pairs_of(tmp_path, "a.po", po(pairs)) == pairs
    assert pairs_of(tmp_path, "a.po", declaring("CHARSET", pairs)) == pairs


@pytest.mark.parametrize(("charset", "message"), [("UTF-8", "line 7: not UTF-8"), ("runes", "unknown charset runes")])
def test_a_wrong_charset_is_named(tmp_path, charset, message):
    with pytest.raises(ValueError, match=message):
        pairs_of(tmp_path, "a.po", declaring(charset, [("a", "Größe")]).encode("latin-1"))
