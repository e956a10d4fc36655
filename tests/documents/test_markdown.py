import lxml.html
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from tests.documents.stand_ins import each_text, hostile, hostile_texts, identity, runs_of, seeded, translated


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("# a #\n\nb\nc\n===\n", "# A #\n\nB C\n===\n"),
        ("---\ntitle: a\n---\nb", "---\ntitle: a\n---\nB"),
        ("+++\ntitle = 'a'\n+++\nb", "+++\ntitle = 'a'\n+++\nB"),
        ("```sh\na\n```\n\n    b\n\nc `` `d` `` $e$ for $5", "```sh\na\n```\n\n    b\n\nC `` `d` `` $e$ FOR $5"),
        ("\ufeff> 1. a\r\n>    b  \r\n>    c\\\r\n>    d\r\n", "\ufeff> 1. A B  \r\n>    C\\\r\n>    D\r\n"),
        ("- [x] a\n- [ ] _b_ **c** ~~d~~\n\t* e", "- [x] A\n- [ ] _B_ **C** ~~D~~\n\t* E"),
        ("> [!NOTE]\n> a", "> [!NOTE]\n> A"),
        ("a | a\n-|-\n| `b\\|c` d | e \\| f |", "A | A\n-|-\n| `b\\|c` D | E \\| F |"),
        (
            "[a](<b c> 'd') ![e *f*](g) <http://h.i> www.j.k/l_m_",
            '[A](<b c> "D") ![E *F*](g) <http://h.i> www.j.k/l_m_',
        ),
        ("[a][r] [r] [r][] ![r]\n\n[r]: /b", "[A][r] [R][r] [R][r] ![R][r]\n\n[r]: /b"),
        ("[![a](b)](c)\n[![d](e)](f)", "[![A](b)](c)\n[![D](e)](f)"),
        ("a[^n]\n\n[^n]: b\n    c\n\n    d", "A[^n]\n\n[^n]: B C\n\n    D"),
        ("a \\* b&nbsp;c_d [1]", "A \\* B&nbsp;C_D [1]"),
        ("a <b title=b>c</b> <kbd>d *e*</kbd> <!-- f -->", 'A <b title="B">C</b> <kbd>d *e*</kbd> <!-- f -->'),
        ("> <div>\n>   a *b*\n> <pre>\n> c</pre></div>\n", "> <div>\n>   A *B*\n> <pre>\n> c</pre></div>\n"),
        ("<b>\na</b> *b*", "<b>\nA</b> *B*"),
        ("<div translate=no>\n\na\n\n</div>\n\nb", "<div translate=no>\n\na\n\n</div>\n\nB"),
        ("# a {#b}\n:::tip\nc {{ d | e }}\n:::", "# A {#b}\n:::tip\nC {{ d | e }}\n:::"),
        ("a\0b", "A\ufffdB"),
    ],
)
def test_only_text_changes(source, expected):
    assert translated("a.md", source) == expected
    assert translated("a.md", source, identity) == source


def test_runs_are_whole_sentences():
    assert runs_of("a.md", "> Run `ls`\n> in [the *shell*](a).") == [
        "Run [WORD] in [OPEN]the [OPEN]shell[CLOSE][CLOSE]."
    ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["x", " y ", "z"], "x _y_ z"),
        (["x", "y", "z"], "x*y*z"),
        (["x", "(y)", "z"], "x<em>(y)</em>z"),
        (["1. x ", "y", " *"], "1\\. x _y_ \\*"),
    ],
)
def test_emphasis_is_spelled_so_that_it_parses(words, expected):
    translate = each_text(dict(zip(["a ", "b", " c"], words, strict=True)).get)
    assert translated("a.md", "a _b_ c", translate) == expected


def test_deep_nesting():
    assert translated("a.md", "![" * 300 + "a" + "](b)" * 300).count("A") == 1
    with pytest.raises(ValueError, match=r"a\.md, line 3: .* nested too deeply"):
        translated("a.md", "a\n\n" + "> " * 2000 + "b")


_RENDERER = MarkdownIt("gfm-like2", {"linkify": False}).use(footnote_plugin)
_INLINES = [
    "a",
    "*a*",
    "__a__",
    "~~a~~",
    "**a _a_**",
    "`c`",
    '[a](u "a")',
    "[ref]",
    "![a](u)",
    "<u>a</u>",
    "[^1]",
    "<x:y>",
]
_BLOCKS = [
    "{}",
    "# {}",
    "{}\n---",
    "> {}",
    "- {}",
    "1. [ ] {}",
    "|{}|b|\n|-|-|",
    "b|b\n-|-\n{}|b",
    "{}\\\na",
    "<div>{}",
]


def _rendered(markdown):
    page = lxml.html.fragment_fromstring(_RENDERER.render(markdown), create_parent=True)
    name = {"del": "s"}.get
    paths = [[name(e.tag, str(e.tag)) for e in (node, *node.iterancestors())] for node in page.iter()]
    return sorted(paths), page


@seeded
@example("{}\n---", [], "|")
@example("|{}|b|\n|-|-|", ["`c`"], "|\\")
@example("- {}", ["[ref]"], "[x] !")
@given(st.sampled_from(_BLOCKS), st.lists(st.sampled_from(_INLINES), max_size=4), hostile_texts)
def test_a_translation_adds_no_markup(block, inlines, text):
    source = block.format(" ".join(["first", *inlines])) + "\n\n[ref]: u\n[^1]: 1"
    structure, page = _rendered(translated("a.md", source, hostile(text)))
    assert structure == _rendered(source)[0]
    assert "first" not in page.text_content()
    assert "".join(f"{text}Zz{text}".replace("\0", "").split()) in "".join(page.text_content().split())


def test_links_follow_a_heading_to_its_new_anchor():
    page = """# {0} it
## {0} it
## {0} {{#set}}
[a](#{1}-it) [b](#{1}-it-1 "t") [c](#set) [d](other.md#set-it) `[e](#set-it)` <a href="#{1}-it">f</a>

    [g](#set-it)

[r]: #{1}-it
"""
    renamed = each_text(lambda text: text.replace("Set", "Ändere"))
    assert translated("a.md", page.format("Set", "set"), renamed) == page.format("Ändere", "ändere")
