"""Keep a Markdown file's links to its own headings, whose automatic anchors change with their text."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from markdown_it.token import Token
from mdit_py_plugins.anchors.index import slugify, unique_slug

from nat_ctc.documents.source import split_lines

# A code span, which stays as it is; or the start of a link's destination, and its fragment.
_LINK = re.compile(r"""(`++)[^`]*+\1|(\]\(\s*<?|\]:\s*<?|\bhref=["'])#([^\s)>"']+)""")


def _anchors(blocks: list[Token]) -> Iterator[str | None]:
    """Each heading's anchor as GitHub makes it, or None if the heading has an id of its own."""
    taken, next_suffixes = set[str](), dict[str, int]()
    for at, block in enumerate(blocks):
        if block.type == "heading_open":
            children = blocks[at + 1].children or []
            title = "".join(c.content for c in children if c.type in ("text", "text_special", "code_inline"))
            has_id = any(child.type == "attribute_list" for child in children)
            yield None if has_id else unique_slug(slugify(unicodedata.normalize("NFC", title)), taken, next_suffixes)


def relinked(translation: str, before: list[Token], after: list[Token], references: dict[str, Any]) -> str:
    """`before` and `after` are the blocks of the source and of the `translation`, whose link `references` are given."""
    renamed = {old: new for old, new in zip(_anchors(before), _anchors(after), strict=False) if old and new}

    def relink(found: re.Match[str]) -> str:
        new = renamed.get(unicodedata.normalize("NFC", unquote(found[3] or "")))
        return f"{found[2]}#{new}" if new else found[0]

    ranges = [block.map for block in after if block.map and block.type in ("inline", "html_block")]
    ranges += [reference["map"] for reference in references.values()]
    linking = {number for first, end in ranges for number in range(first, end)}
    lines = enumerate(split_lines(translation))
    return "".join(_LINK.sub(relink, line) if number in linking else line for number, line in lines)
