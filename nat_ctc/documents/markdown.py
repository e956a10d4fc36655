"""Markdown files: CommonMark with GitHub's extensions."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

from markdown_it.token import Token as MarkdownToken

from nat_ctc.documents.html import html_edits
from nat_ctc.documents.html_tokens import BOUNDARIES, OpenElements, tokenize
from nat_ctc.documents.languages import Languages
from nat_ctc.documents.markdown_anchors import relinked
from nat_ctc.documents.markdown_inline import InlineTranslator
from nat_ctc.documents.markdown_parser import MAX_NESTING, PARSER
from nat_ctc.documents.runs import TranslateRun
from nat_ctc.documents.source import DocumentError, Edit, decode, line_end, splice, split_lines

_TOML_FRONT_MATTER = re.compile(r"\A\+\+\+(\r?\n.*?^)\+\+\+(?=\r?$)", re.DOTALL | re.MULTILINE)


class _Source:
    """Locates a block's content in the file.

    The parser gives only line numbers, and the content without its quote markers and indentation.
    """

    def __init__(self, text: str) -> None:
        self._lines = split_lines(text.replace("\0", "\ufffd"))  # as the parser does
        self._starts = list(accumulate(map(len, self._lines), initial=0))
        self._line_end = line_end(text)
        self._last_cell = -1, 0  # its line, and the column after it

    def block_edits(self, first_line: int, content: str, edits: Iterable[Edit]) -> Iterator[Edit]:
        """Convert edits from offsets in a block's `content` to offsets in the file."""
        parts = content.split("\n")
        lines = self._lines[first_line : first_line + len(parts)]
        part_starts = list(accumulate((len(part) + 1 for part in parts), initial=0))
        # The parser may expand a tab in the indent, so each part is located by its end.
        ends = [
            line.rindex(bare) + len(bare) if (bare := part.lstrip()) else len(line.rstrip("\r\n"))
            for part, line in zip(parts, lines, strict=True)
        ]
        columns = [end - len(part) for part, end in zip(parts, ends, strict=True)]

        def locate(position: int) -> tuple[int, int]:
            row = bisect_right(part_starts, position) - 1
            return row, self._starts[first_line + row] + max(0, columns[row] + position - part_starts[row])

        for start, end, text in edits:
            row, start = locate(start)
            row = min(row + 1, len(parts) - 1)  # an added line gets the quote markers and indentation of the next line
            new_line = self._line_end + lines[row][: max(0, columns[row])]
            yield Edit(start, locate(end)[1], text.replace("\n", new_line))

    def next_cell(self, line: int, content: str) -> tuple[int, int, bool]:
        """The next cell's start and end in the file, and whether it starts its line without a leading pipe."""
        source = content.replace("|", "\\|")
        is_first = line != self._last_cell[0]
        start = self._lines[line].index(source, 0 if is_first else self._last_cell[1])
        self._last_cell = line, start + len(source)
        starts_line = is_first and "|" not in self._lines[line][:start]
        return self._starts[line] + start, self._starts[line] + start + len(source), starts_line


def _follow_inline_html(children: list[MarkdownToken], elements: OpenElements) -> None:
    """Update `elements` with a paragraph's end tags: an element that began in an HTML block may end there."""
    for token in (token for child in children if child.type == "html_inline" for token in tokenize(child.content)):
        if token.name in BOUNDARIES and token.source.startswith("</"):
            elements.feed(token)


def _parse(text: str) -> tuple[list[MarkdownToken], dict[str, Any]]:
    """The blocks, and the link reference definitions."""
    environment: dict[str, Any] = {"references": {}}
    return PARSER.parse(_TOML_FRONT_MATTER.sub(r"---\1---", text), environment), environment["references"]


def _edits(text: str, blocks: list[MarkdownToken], inline: InlineTranslator) -> Iterator[Edit]:
    translate, languages = inline.translate, inline.languages
    assert translate is not None
    source, elements, table, column = _Source(text), OpenElements(languages[0]), 0, 0
    for previous, block in pairwise([MarkdownToken("", "", 0), *blocks]):
        if not block.map:
            continue
        line, content, children = block.map[0], block.content.removesuffix("\n"), block.children or []
        table = line if block.type == "table_open" else table
        column = 0 if block.type == "tr_open" else column + (block.type == "inline")
        if block.nesting > 0 and block.level >= MAX_NESTING - 1:
            raise DocumentError(line + 1, "lists and quotes are nested too deeply. Flatten them.")
        if block.type == "html_block":  # it is an HTML block only as long as it starts with its first tag
            edits = html_edits(content, translate, languages, elements, pin_first_tag=True)
            yield from source.block_edits(line, content, edits)
        elif block.type != "inline" or not content or elements.protected_by:
            pass
        elif previous.type in ("th_open", "td_open"):
            start, end, starts_line = source.next_cell(line, content)
            # A table is split at its pipes before its cells are parsed, so even those in code need a backslash.
            if new := inline.translated(children, starts_line=starts_line, pipe="|", column=(table, column)):
                yield Edit(start, end, new.replace("|", "\\|") + " " * new.endswith("\\"))
        else:
            # Above a --- underline, even an escaped pipe would start a table.
            pipe = "&#124;" if previous.markup == "-" else "\\|"
            if new := inline.translated(children, starts_line=not previous.markup.startswith("#"), pipe=pipe):
                yield from source.block_edits(line, content, [Edit(0, len(content), new)])
        _follow_inline_html(children, elements)


def translate_file(data: bytes, translate: TranslateRun, languages: Languages) -> bytes:
    source = decode(data)
    blocks, references = _parse(source.text)
    text = splice(source.text, _edits(source.text, blocks, InlineTranslator(translate, languages, references)))
    if re.search(r"""[(<:"']\s*#""", text):  # else no link can lead to a heading, and one parse is enough
        text = relinked(text, blocks, *_parse(text))
    return source.encode(text)
