"""Translate the content of one XLIFF segment, around its inline codes."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.sax.saxutils import escape

from nat_ctc.documents.messages import holds_html, read_message, without_new_tags
from nat_ctc.documents.runs import TranslateRun, written
from nat_ctc.documents.tokens import Token, to_marked
from nat_ctc.documents.xml_tree import Node
from nat_ctc.text.markup import Marked, Role, Tag

_PAIRS = {"bpt": Role.OPEN, "bx": Role.OPEN, "sc": Role.OPEN, "sm": Role.OPEN}
_PAIRS |= {"ept": Role.CLOSE, "ex": Role.CLOSE, "ec": Role.CLOSE, "em": Role.CLOSE}
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")
_WRAPPED_LINE = re.compile(r"(?<=\S)[ \t]*+\n[ \t]++(?=\S)")


def _is_protected(node: Node) -> bool:
    return node.attributes.get("translate") == "no" or node.attributes.get("mtype") == "protected"


def _code(node: Node) -> Token:
    """One token for a node that is not translated: an inline code, a comment or an entity."""
    get, source = node.attributes.get, node.source()
    if not node.name:
        return Token(source, Role.WORD if source.startswith("&") else Role.VOID)
    if node.kind == "it" or get("ctype") == "lb" or get("subType") == "xlf:lb" or get("canReorder", "yes") != "yes":
        return Token(source, Role.BREAK)
    if node.kind in _PAIRS:
        return Token(source, _PAIRS[node.kind], get("rid") or get("startRef") or get("id", ""))
    if angular := _ANGULAR_TAG.fullmatch(get("id", "")):
        return Token(source, Role.OPEN if angular[1] == "START" else Role.CLOSE, angular[2])
    return Token(source, Role.WORD)


def _tokens(segment: Node) -> Iterator[Token]:
    stack = [(Token("", Role.CLOSE), iter(segment.children))]  # for each open element, its end and remaining children
    protected: Token | None = None  # an <sm translate="no"/> whose <em/> is still to come
    while stack:
        end, children = stack[-1]
        node = next(children, None)
        if node is None:
            token = stack.pop()[0]
        elif node.text is not None:
            token = Token(_escape(node.text), None, text=node.text)
        elif node.kind in ("g", "pc", "mrk") and node.children and not _is_protected(node):
            token = Token(node.start, Role.OPEN, str(id(node)))
            stack.append((Token(node.end, Role.CLOSE, token.name), iter(node.children)))
        else:
            token = _code(node)
            token.name += f" {end.name}"  # codes pair only within one element, so that the XML stays well-formed
            token.attributes = node.attributes
            protected = protected or (token if node.kind == "sm" and _is_protected(node) else None)
        token.protected_by = protected
        if protected and token.attributes.get("startRef") == protected.attributes.get("id", ""):
            protected = None
        if stack:
            yield token


def _escape(text: str) -> str:
    return escape(text, {"\r": "&#13;"})


def translated_content(segment: Node, translate: TranslateRun, *, preserves_space: bool) -> str:
    """XML for the translation of the element's content."""
    run: Marked = []
    has_html = False
    for is_text, group in groupby(to_marked(_tokens(segment)), lambda piece: isinstance(piece, str)):
        pieces = list(group)
        if is_text:  # it may hold escaped markup
            text = written(pieces)
            message = read_message(text if preserves_space else _WRAPPED_LINE.sub(" ", text))
            has_html = has_html or holds_html(message)
            pieces = [piece if isinstance(piece, str) else Tag(piece.role, _escape(piece.source)) for piece in message]
        run += pieces
    translation = translate(run)
    return written(without_new_tags(translation, run, "&lt;") if has_html else translation, _escape)
