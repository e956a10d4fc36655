"""Translate the content of one Markdown paragraph, heading or cell."""

import re
from collections import ChainMap
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from markdown_it.common.utils import unescapeAll
from markdown_it.token import Token as MarkdownToken

from nat_ctc.documents.html import character_references, translate_attributes
from nat_ctc.documents.html_tokens import BOUNDARIES, OpenElements, tokenize
from nat_ctc.documents.languages import Languages
from nat_ctc.documents.markdown_parser import PARSER
from nat_ctc.documents.markdown_writer import spellings
from nat_ctc.documents.runs import TranslateRun, plain
from nat_ctc.documents.tokens import Token, to_marked
from nat_ctc.text.markup import Marked, Role, Tag, merged

_ROLES = {"footnote_ref": Role.VOID, "attribute_list": Role.VOID, "directive": Role.BREAK}  # all others are words


def _comparable(run: Marked, as_text: set[str]) -> list[str | tuple[str]]:
    """What must be unchanged after writing and parsing again: the tags, and the text without its spaces."""
    pieces = merged(piece.source if isinstance(piece, Tag) and piece.source in as_text else piece for piece in run)
    parts = ["".join(piece.split()) if isinstance(piece, str) else (piece.source,) for piece in pieces]
    return [part for part in parts if part]


def _bare_addresses(children: list[MarkdownToken]) -> set[str]:
    return {children[at - 1].content for at, c in enumerate(children) if (c.markup, c.nesting) == ("autolink", -1)}


@dataclass(frozen=True)
class InlineTranslator:
    translate: TranslateRun | None  # None to read without translating
    languages: Languages
    references: dict[str, Any]

    def _link_end(self, token: MarkdownToken, *, is_kept: bool) -> str:
        if not (title := token.meta["title"]):
            return token.meta["end"]
        text = unescapeAll(title[1:-1])
        if self.translate and not is_kept and (translation := plain(self.translate([text]))) != text:
            title = '"' + re.sub(r'["\\]|&(?=#?\w+;)', r"\\\g<0>", translation) + '"'
        return f"{token.meta['end']}{title})"

    def _image(self, token: MarkdownToken, *, is_kept: bool) -> str:
        alt = None if is_kept else self.translated(token.children or [])
        end = self._link_end(token, is_kept=is_kept)
        if alt is None and end == self._link_end(token, is_kept=True):
            return token.meta["source"]
        return f"![{token.content if alt is None else alt}{end}"

    def _html(self, source: str, elements: OpenElements, parent: int) -> Iterator[Token]:
        for token in tokenize(source):
            if elements.feed(token) and self.translate:
                translate_attributes(token, self.translate, self.languages)
            if token.name in BOUNDARIES and not token.protected_by:
                token.role = Role.BREAK
            token.name += f" {parent}"  # HTML tags pair only within one Markdown element
            yield token

    def _tokens(self, children: list[MarkdownToken]) -> Iterator[Token]:
        elements, parents = OpenElements(self.languages[0]), [-1]
        remaining = enumerate(children)
        for index, child in remaining:
            is_kept = elements.protected_by is not None
            match child.type:
                case "html_inline":
                    yield from self._html(child.content, elements, parents[-1])
                    continue
                case "text" | "text_special":
                    token = Token(child.markup or child.content, None, text=child.content)
                case "softbreak":
                    token = Token("\n", None, text="\n")
                case "hardbreak":
                    token = Token(child.meta["source"], Role.BREAK)
                case "link_open" if child.markup == "autolink":
                    (_, address), (_, end) = next(remaining), next(remaining)
                    token = Token(end.meta.get("source", address.content), Role.WORD)
                case "image":
                    token = Token(self._image(child, is_kept=is_kept), Role.VOID)
                case _ if child.nesting > 0:
                    parents.append(index)
                    token = Token(child.markup or "[", Role.OPEN, str(index))
                case _ if child.nesting < 0:
                    token = Token(
                        child.markup or self._link_end(child, is_kept=is_kept), Role.CLOSE, str(parents.pop())
                    )
                case _:
                    token = Token(child.meta.get("source", child.content), _ROLES.get(child.type, Role.WORD))
            token.protected_by = elements.protected_by
            yield token

    def _read(self, children: list[MarkdownToken]) -> Marked:
        return to_marked(replace(self, translate=None)._tokens(children))

    def _parses_to(self, markdown: str, run: Marked, *, starts_line: bool) -> bool:
        source = markdown if starts_line else f"# {markdown}"
        blocks = PARSER.parse(source, {"references": ChainMap({}, self.references)})
        if [block.type for block in blocks[1:-1]] != ["inline"] or (starts_line and blocks[0].tag != "p"):
            return False
        children = blocks[1].children or []
        # The parser turns a bare URL in the translated text into a link. Compare it as the text that it was.
        as_text = _bare_addresses(children) - {piece.source for piece in run if isinstance(piece, Tag)}
        return _comparable(self._read(children), as_text) == _comparable(run, set())

    def translated(
        self, children: list[MarkdownToken], *, starts_line: bool = False, pipe: str = "\\|", column: Hashable = None
    ) -> str | None:
        """Markdown that parses to the translation, or None to keep the source. `pipe` is how to escape `|` here."""
        if not self.translate:
            return None
        run = self.translate(to_marked(self._tokens(children)), column)
        if _comparable(run, set()) == _comparable(self._read(children), set()):
            return None
        usual = {character: character for child in children if child.type == "text" for character in child.content}
        usual |= character_references("".join(child.markup for child in children if child.info == "entity"))
        for markdown, expected in spellings(run, usual, {"|": pipe}, starts_line=starts_line):
            if self._parses_to(markdown, expected, starts_line=starts_line):
                return markdown
        return None
