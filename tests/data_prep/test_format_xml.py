import pytest

from tests.data_prep.corpus_files import pairs_of, tmx, unit, xliff_2


def xliff_1(content, attributes="", header=""):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0" '
        f'xmlns:mq="MQXliff"><file source-language="en" target-language="de"><header>{header}</header>'
        f"<body><trans-unit {attributes}>{content}</trans-unit></body></file></xliff>"
    )


def marks(**texts):
    return " ".join(f'<mrk mtype="seg" mid="{mid}">{text}</mrk>' for mid, text in texts.items())


PARAGRAPH = f"<source>One. Two.</source><seg-source><g>{marks(a='One.', b='Two.')}</g></seg-source>"


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (f"<target>{marks(b='Zwei.', a='<g>Eins</g>.')}</target>", [("One.", "Eins."), ("Two.", "Zwei.")]),
        (f"<target>{marks(a='Eins.', b='')}</target>", [("One.", "Eins."), ("Two.", "")]),
        (f"<target>{marks(b='Zwei.')}</target>", [("One.", ""), ("Two.", "Zwei.")]),
        (f"<target state='new'>{marks(a='One.', b='Two.')}</target>", [("One.", ""), ("Two.", "")]),
        (f"<alt-trans><target>{marks(a='Eins.')}</target></alt-trans>", [("One.", ""), ("Two.", "")]),
        ("<target>Eins. Zwei.</target>", [("One. Two.", "Eins. Zwei.")]),
    ],
)
def test_each_marked_segment_is_a_pair(tmp_path, target, expected):
    assert pairs_of(tmp_path, "a.xlf", xliff_1(PARAGRAPH + target)) == expected


def test_a_target_segment_without_a_source(tmp_path):
    with pytest.raises(ValueError, match="line 1: its target has a segment c"):
        pairs_of(tmp_path, "a.xlf", xliff_1(f"{PARAGRAPH}<target>{marks(c='Drei.')}</target>"))


@pytest.mark.parametrize("status", ['conf="Draft"', 'conf="RejectedTranslation"', ""])
def test_trados_drafts_and_deletions(tmp_path, status):
    target = marks(a="<mrk mtype='x-sdl-deleted'>Null</mrk><mrk mtype='x-sdl-added'>Eins</mrk>.", b="Two.")
    statuses = f'<sdl:seg-defs><sdl:seg id="a" conf="Translated"/><sdl:seg id="b" {status}/></sdl:seg-defs>'
    text = xliff_1(f"{PARAGRAPH}<target>{target}</target>{statuses}")
    assert pairs_of(tmp_path, "a.docx.sdlxliff", text) == [("One.", "Eins."), ("Two.", "")]


@pytest.mark.parametrize(
    ("of_unit", "of_target", "expected"),
    [
        ("", 'state="needs-review-translation"', ""),
        ("", 'state="needs-l10n"', ""),
        ("", 'state-qualifier="fuzzy-match"', ""),
        ("", 'state="translated" state-qualifier="mt-suggestion"', ""),
        ("", 'state-qualifier="rejected-grammar"', ""),
        ('mq:status="PartiallyEdited"', "", ""),
        ('mq:status="ManuallyConfirmed"', "", "b"),
        ("", 'state="translated" state-qualifier="exact-match"', "b"),
        ("", 'state="signed-off" state-qualifier="fuzzy-match"', "b"),
        ('approved="yes"', 'state-qualifier="fuzzy-match"', "b"),
    ],
)
def test_states_of_xliff_1(tmp_path, of_unit, of_target, expected):
    text = xliff_1(f"<source>a</source><target {of_target}>b</target>", of_unit)
    assert pairs_of(tmp_path, "a.xlf", text) == [("a", expected)]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ('state="initial"', ""),
        ('state="translated" subState="x:fuzzy-match"', ""),
        ('state="reviewed"', "b"),
        ("", "b"),
    ],
)
def test_states_of_xliff_2(tmp_path, state, expected):
    text = xliff_2(f"<segment {state}><source>a</source><target>b</target></segment>")
    assert pairs_of(tmp_path, "a.xlf", text) == [("a", expected)]


def test_original_data_gives_format_fields_but_no_markup(tmp_path):
    data = '<data id="s">%s</data><data id="br">&lt;br/&gt;</data><data id="b">{1}</data>'
    source = '<sc dataRef="b"/>Open<ec dataRef="b"/> <ph dataRef="s"/> now<ph dataRef="br"/>please'
    target = '<pc dataRefStart="b">Öffne</pc> <ph equiv="INTERPOLATION" disp="{{ name }}"/>'
    segment = f"<segment><source>{source}</source><target>{target}</target></segment>"
    text = xliff_2(f"<originalData>{data}</originalData>{segment}")
    assert pairs_of(tmp_path, "a.xlf", text) == [("Open %s now please", "Öffne {{ name }}")]


@pytest.mark.parametrize(
    "source",
    [
        "a <bpt>{1}</bpt>big<ept>{2}</ept> dog",
        '<it pos="begin">{1}</it>a big dog',
        'a <bx equiv-text="{1}"/>big<ex equiv-text="%2"/> dog',
        'a big<ph type="lb">{1}</ph>dog',
    ],
)
def test_markup_that_looks_like_a_field(tmp_path, source):
    assert pairs_of(tmp_path, "a.tmx", tmx(unit(source, "b"))) == [("a big dog", "b")]


def test_a_unit_with_several_variants_of_one_language(tmp_path):
    variants = ("en", "car"), ("de-DE", "Auto"), ("fr", "auto"), ("DE-de", "Wagen"), ("fr", "voiture")
    text = "".join(f'<tuv xml:lang="{code}"><seg>{word}</seg></tuv>' for code, word in variants)
    assert pairs_of(tmp_path, "a.tmx", tmx(f"<tu>{text}</tu>")) == [("car", "Auto"), ("car", "Wagen")]


def test_a_large_embedded_file(tmp_path):
    header = f"<skl><internal-file>{'QUJD' * 3_000_000}</internal-file></skl>"
    assert pairs_of(tmp_path, "a.xlf", xliff_1("<source>a</source><target>b</target>", header=header)) == [("a", "b")]


def nested(depth, content=""):
    return "<g>" * depth + content + "</g>" * depth


def test_nesting_is_bounded_outside_segments_and_through_entities(tmp_path):
    pair = "<source>a</source><target>b</target>"
    assert pairs_of(tmp_path, "a.xlf", xliff_1(pair, header=nested(253))) == [("a", "b")]
    with pytest.raises(ValueError, match="depth of over 256"):
        pairs_of(tmp_path, "a.xlf", xliff_1(pair, header=nested(254)))
    prologue = f'<!DOCTYPE tmx [<!ENTITY deep "{nested(200, "a")}">]>'
    with pytest.raises(ValueError, match="depth"):
        pairs_of(tmp_path, "a.tmx", tmx(unit("&deep;", nested(200, "&deep;")), prologue))
