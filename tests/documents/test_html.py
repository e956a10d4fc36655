import codecs

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nat_ctc.documents.html import translate_html
from tests.documents.stand_ins import each_text, hostile, hostile_texts, identity, runs_of, seeded, translated, upper

LANGUAGES = "en", "de"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("bare text", "BARE TEXT"),
        ("<P CLASS=a>one<p>two <B>three</B>", "<P CLASS=a>ONE<p>TWO <B>THREE</B>"),
        ("<a href=x>\r\n  one\r\n  two\r\n</a>", "<a href=x>\r\n  ONE TWO\r\n</a>"),
        ("a&nbsp;b &copy; c &amp; d < e", "A&nbsp;B &copy; C &amp; D &lt; E"),
        ("<b>a <i>b</b> c</i> d</> e <a href=", "<b>A <i>B</b> C</i> D</> E <a href="),
        ("a <!-- b --> <code>c <i>d</i></code> <kbd>e</kbd>", "A <!-- b --> <code>c <i>d</i></code> <kbd>e</kbd>"),
        (
            "<script>a<b</script><style>p{}</style><pre> c\n</pre>d",
            "<script>a<b</script><style>p{}</style><pre> c\n</pre>D",
        ),
        ("<title>a <b></title>", "<title>A &lt;B&gt;</title>"),
        ("<img src=a alt=b title = 'c' id=d>", """<img src=a alt="B" title = 'C' id=d>"""),
        ('<input type=submit value="a"><input value="b">', '<input type=submit value="A"><input value="b">'),
        ('<textarea placeholder="a">b</textarea>', '<textarea placeholder="A">b</textarea>'),
        ('<meta name=description content="a">', '<meta name=description content="A">'),
        ('<meta name=viewport content="a">', '<meta name=viewport content="a">'),
        ("<p translate=no title=a>b<p>c", "<p translate=no title=a>b<p>C"),
        (
            '<ul><li class="x notranslate">a<ul><li>b</ul><li>c</ul>',
            '<ul><li class="x notranslate">a<ul><li>b</ul><li>C</ul>',
        ),
        ("<table><tr translate=no><td>a<tr><td>b</table>", "<table><tr translate=no><td>a<tr><td>B</table>"),
        ("<div translate=no>a <i translate=yes>b</i></div>", "<div translate=no>a <i translate=yes>B</i></div>"),
        ("<p translate=no><script translate=yes>a</script>", "<p translate=no><script translate=yes>a</script>"),
        ('<html lang="en-US">a <q lang=fr>b</q><p lang=en>c', '<html lang="de">A <q lang=fr>b</q><p lang="de">C'),
        ("<!DOCTYPE html><html>a", '<!DOCTYPE html><html lang="de">A'),
    ],
)
def test_only_text_changes(source, expected):
    assert translate_html([source], upper, LANGUAGES) == [expected]


def test_runs_are_whole_sentences():
    page = """<h1><span> Title </span></h1><p>Run <code>ls</code> in <b>bash</b><svg><title>x</title></svg>.<br>Go on.
        <nav><a>Home</a> | <a>About us</a></nav><p>Title<p>42"""
    assert runs_of("a.html", page) == [
        "Title",
        "Run [WORD] in [OPEN]bash[CLOSE][WORD].[BREAK]Go on.",
        "Home",
        "About us",
    ]


def test_equal_sentences_keep_their_own_tags():
    texts = ['a <a href="1" title="x">b</a>', 'a <a href="2" title="y">b</a>']
    assert translate_html(texts, upper, LANGUAGES) == ['A <a href="1" title="X">B</a>', 'A <a href="2" title="Y">B</a>']


def test_a_right_to_left_page_gets_its_dir_attribute():
    assert translate_html(["<html>a"], upper, ("en", "ar_EG")) == ['<html lang="ar-EG" dir="rtl">A']


@pytest.mark.parametrize(
    "declaration",
    [b"<meta charset=iso-8859-1>", b'<meta http-equiv=Content-Type content="text/html; charset=windows-1252">'],
)
def test_the_declared_encoding_stays(declaration):
    result = translated("a.html", declaration + b"<p>caf\xe9 \x80", each_text(lambda text: text + "語"))
    assert result == declaration + b"<p>caf\xe9 \x80&#35486;"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_byte_order_mark_stays(encoding):
    assert translated("a.htm", codecs.encode("\ufeff<p>é", encoding)) == codecs.encode("\ufeff<p>É", encoding)


def test_deep_nesting():
    start, end = "<div><b>" * 3000, "</i>" * 3000
    assert translate_html([f"{start}a{end}"], upper, LANGUAGES) == [f"{start}A{end}"]


_SOUP = ["<p>", "</p>", "<b>", "</b>", "<li>", "<code>", "<script>", "<!--", "-->", "<a title=x", "<", ">", "&", "&lt;"]


@seeded
@given(st.lists(st.sampled_from([*_SOUP, "a", " ", "\r\n", "<![", "</", '"']), max_size=15).map("".join))
def test_identity_gives_any_source_back(source):
    assert translate_html([source], identity, LANGUAGES) == [source]


@seeded
@given(hostile_texts)
def test_a_translation_adds_no_markup(text):
    def structure(page):
        return sorted(
            (str(node.tag), str(node.getparent().tag), sorted(node.keys())) for node in page.iterdescendants()
        )

    source = """<title>a</title><p>b <b>c <i title='d'>e</i></b> <img alt=f> <a href="g" title="h">i</a></p>"""
    result = lxml.html.document_fromstring(translate_html([source], hostile(text), LANGUAGES)[0])
    assert structure(result) == structure(lxml.html.document_fromstring(source))
    assert result.find(".//img").get("alt").split() == f"{text}Zz{text}".replace("\0", " ").split()


def test_a_quantity_without_words_is_translated_for_its_notation():
    cells = "1,500", "$5.50", "2.5 %", "3.10", "12"
    assert runs_of("a.html", "".join(f"<td>{cell}</td>" for cell in cells)) == ["1,500", "$5.50", "2.5 %"]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("a.html", "<table><tr><td>3.10<td>1.25<tr><td>3.9</td><td>1.250</td></table><table><tr><td><td>2.5</table>"),
        ("a.md", "| 3.10 | 1.25 |\n|-|-|\n| 3.9 | 1.250 |\n\n| | 2.5 |\n|-|-|\n"),
    ],
)
def test_a_column_with_one_clear_quantity_is_converted_as_a_whole(name, table):
    assert sorted(runs_of(name, table)) == ["1.25", "1.250"]
    found = translated(name, table, each_text(lambda text: text.replace(".", ",")))
    assert found == table.replace("1.25", "1,25")
