import pytest
from hypothesis import given
from lxml import etree

from tests.documents.stand_ins import each_text, hostile, hostile_texts, runs_of, seeded, translated

MARKED = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def version_1(body, languages='source-language="en-US" target-language="de"'):
    file = f"<file {languages}><body>{body}</body></file>"
    return f'<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">{file}</xliff>'


def version_2(body, languages='srcLang="en" trgLang="de"'):
    return f'<xliff version="2.1" xmlns="urn:oasis:names:tc:xliff:document:2.0" {languages}><file>{body}</file></xliff>'


def unit(content):
    return version_1(f"<trans-unit>{content}</trans-unit>")


def test_a_new_target_is_indented_and_marked():
    body = "<trans-unit id='1' >\r\n\t<source>a &amp; é</source>{}\r\n\t<note>b</note>\r\n</trans-unit><!-- c -->"
    expected = version_1(body.format(f"\r\n\t<target {MARKED}>A &amp; É</target>"))
    assert translated("a.xlf", version_1(body.format(""), 'source-language="en-US"')) == expected


def test_version_2_marks_the_segment():
    body = "<unit><segment{}><source>a</source>{}</segment><ignorable><source>b</source></ignorable></unit>"
    expected = version_2(body.format(' state="translated" subState="nat-ctc:mt-suggestion"', "<target>A</target>"))
    assert translated("a.xliff", version_2(body.format(' state="initial"', ""), 'srcLang="en"')) == expected


@pytest.mark.parametrize("target", ["<target/>", "<target> </target>", '<target state="new">a</target>'])
def test_an_empty_or_copied_target_is_filled(target):
    assert translated("a.xlf", unit(f"<source>a</source>{target}")) == unit(
        f"<source>a</source><target {MARKED}>A</target>"
    )


@pytest.mark.parametrize(
    "source",
    [
        unit("<source>a</source><target>a</target>"),
        unit('<source>a</source><target state="new">b</target>'),
        unit("<source>{n, plural, one {a} other {b}}</source>"),
        version_1('<group translate="no"><trans-unit><source>a</source></trans-unit></group>'),
        version_2('<unit translate="no"><segment><source>a</source></segment></unit>'),
        version_2('<unit><m:matches xmlns:m="m"><m:match><source>a</source></m:match></m:matches></unit>'),
    ],
)
def test_units_that_are_left_unchanged(source):
    assert translated("a.xlf", source) == source


@pytest.mark.parametrize(
    ("content", "run"),
    [
        ('a <g id="1">b</g> <x id="2"/> <ph id="3">%s</ph> c', "a [OPEN]b[CLOSE] [WORD] [WORD] c"),
        ('a <bpt id="1">&lt;i></bpt>b<ept id="1">&lt;/i></ept> <it pos="open">q</it>c', "a [OPEN]b[CLOSE] [BREAK]c"),
        ('a <sc id="1"/>b <pc id="2">c<ec startRef="1"/></pc> d', "a [BREAK]b [OPEN]c[BREAK][CLOSE] d"),
        ('a <mrk mtype="protected">q</mrk> <mrk mtype="term">b</mrk>', "a [WORD] [OPEN]b[CLOSE]"),
        ('a <sm id="1" translate="no"/>q<em startRef="1"/> b', "a [WORD] b"),
        ('a <x id="START_BOLD_TEXT"/>b<x id="CLOSE_BOLD_TEXT"/>', "a [OPEN]b[CLOSE]"),
        ("a <![CDATA[<q>b</q>]]> &lt;br/>c", "a [OPEN]b[CLOSE] [BREAK]c"),
        ("a\n    b\nc", "a b[BREAK]c"),
    ],
)
def test_inline_codes(content, run):
    source = unit(f"<source>{content}</source>")
    assert runs_of("a.xlf", source) == [run]
    before, after = etree.fromstring(translated("a.xlf", source)).find(".//{*}trans-unit")
    assert [(e.tag, e.attrib) for e in after.iterdescendants()] == [(e.tag, e.attrib) for e in before.iterdescendants()]
    assert "".join(after.itertext()).lower().split() == "".join(before.itertext()).split()


@pytest.mark.parametrize(("before", "after"), [(None, ("A", "B")), (("x", ""), ("x", "B"))])
def test_segments_are_filled_one_by_one(before, after):
    segments = '<g id="1"><mrk mtype="seg" mid="1">{}</mrk></g> <mrk mtype="seg" mid="2">{}</mrk>'.format
    sources = f"<source>a b</source><seg-source>{segments('a', 'b')}</seg-source>"
    target = f"<target>{segments(*before)}</target>" if before else ""
    assert translated("a.xlf", unit(sources + target)) == unit(f"{sources}<target {MARKED}>{segments(*after)}</target>")


def test_the_declared_encoding_stays():
    source = '<?xml version="1.0" encoding="ISO-8859-1"?>' + unit("<source>é</source>")
    result = translated("a.xlf", source.encode("latin-1"), each_text(lambda text: text + "語"))
    assert etree.fromstring(result).findtext(".//{*}target") == "é語"
    assert b"\xe9&#35486;" in result


def test_entities_are_not_loaded(tmp_path):
    (other := tmp_path / "other.txt").write_text("elsewhere")
    doctype = f'<!DOCTYPE xliff [<!ENTITY far SYSTEM "{other.as_uri()}"><!ENTITY near "b">]>'
    content = "<source>a &far; &near;</source>"
    assert translated("a.xlf", doctype + unit(content)) == doctype + unit(
        f"{content}<target {MARKED}>A &far; &near;</target>"
    )


def test_deep_nesting():
    start, end = "<g>" * 3000, "</g>" * 3000
    assert f"{start}A{end}" in translated("a.xlf", unit(f"<source>{start}a{end}</source>"))


@seeded
@given(hostile_texts)
def test_a_translation_adds_no_element(text):
    source = version_2('<unit><segment><source>a <pc id="1">b <ph id="2"/></pc></source></segment></unit>')
    target = etree.fromstring(translated("a.xlf", source, hostile(text))).find(".//{*}target")
    assert [element.get("id") for element in target.iterdescendants()] == ["1", "2"]
    assert target[0].tail.split() == f"{text}Zz{text}".replace("\0", " ").split()
