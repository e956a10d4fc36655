"""Candidate ways to write a run as Markdown, from the most natural to the most heavily escaped."""

import re
from collections.abc import Iterator
from itertools import product

from nat_ctc.text.markup import Marked, Role, Tag, merged

_EMPHASIS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~": "del", "~~": "del"}
_MARKUP = "\\`*_[]<~$"
_SELDOM_MARKUP = "&!#{:"
# Matches up to the character that would start a heading, list, quote, rule, task or alert.
_BLOCK_START = re.compile(r"^[ \t]*+(?:\d{1,9}(?=[.)](?!\S))|(?=[#>+=:-]|\[[ xX]\]|\[!))", re.MULTILINE)


def _spaces_outside(run: Marked) -> Marked:
    """Move spaces out of the edges of emphasis, which cannot start or end with one."""
    pieces: Marked = []
    for piece in run:
        pieces += filter(None, re.split(r"(?s)(\S(?:.*\S)?)", piece)) if isinstance(piece, str) else [piece]
    for role in (Role.OPEN, Role.CLOSE):  # forwards, then backwards
        moved: Marked = []
        held: Marked = []
        for piece in pieces:
            if isinstance(piece, Tag) and piece.role is role and piece.source in _EMPHASIS:
                held.append(piece)
            elif isinstance(piece, str) and piece.isspace():
                moved.append(piece)
            else:
                moved += [*held, piece]
                held = []
        pieces = (moved + held)[::-1]
    return pieces


def _respelled(run: Marked, emphasis: str, *, spaced: bool) -> Marked:
    pieces: Marked = []
    for piece in run:
        if isinstance(piece, str):
            pieces.append(piece)
        elif piece.source in _EMPHASIS and emphasis == "asterisks":
            pieces.append(Tag(piece.role, piece.source.replace("_", "*")))
        elif piece.source in _EMPHASIS and emphasis == "html":
            pieces.append(Tag(piece.role, f"<{'/' * (piece.role is Role.CLOSE)}{_EMPHASIS[piece.source]}>"))
        else:
            pieces += [" ", piece, " "] if spaced and piece.role in (Role.WORD, Role.VOID) else [piece]
    return merged(pieces)


def _escaped(run: Marked, escapes: dict[str, str], *, starts_line: bool) -> str:
    table, parts = str.maketrans(escapes), list[str]()
    for piece in run:
        if isinstance(piece, Tag):
            parts.append(piece.source)
        else:
            text = piece.translate(table)
            first, line_feed, rest = ("", "", text) if starts_line else text.partition("\n")
            parts.append(first + line_feed + _BLOCK_START.sub(r"\g<0>\\", rest))
        starts_line = parts[-1].rstrip(" ").endswith("\n")
    return "".join(parts).strip(" ")


def spellings(
    run: Marked, usual: dict[str, str], fixed: dict[str, str], *, starts_line: bool
) -> Iterator[tuple[str, Marked]]:
    """Yield candidate Markdown for `run`, each with the run that it should parse to.

    The caller must check that, because whether `*` or `_` parses as emphasis depends on its neighbours. `usual` maps
    characters to the way that the source writes them, and is tried first. `fixed` has escapes for every candidate.
    """
    run = _spaces_outside(run)
    mild = {character: f"\\{character}" for character in _MARKUP} | usual
    strict = usual | {character: f"\\{character}" for character in _MARKUP + _SELDOM_MARKUP}
    for spaced, emphasis, escapes in product((False, True), ("source", "asterisks", "html"), (mild, strict)):
        respelled = _respelled(run, emphasis, spaced=spaced)
        yield _escaped(respelled, escapes | fixed, starts_line=starts_line), respelled
