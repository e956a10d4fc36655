"""Collect a document's runs and translate them in one batch. A run is one paragraph, heading, cell, message or cue."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Protocol

from nat_ctc.text.markup import Marked, Role, Tag, merged

type _Key = tuple[str | Role, ...]

_SPACES = re.compile(r"[ \t\r\n]+")
# A run without words is converted only if it, or another cell of its column, is clearly a quantity. 3.10 could be a
# version or a section, and is safe to leave, whereas 1,500 or 1.250 would be misread in another language.
_QUANTITY = re.compile(r"\d[.,]\d{3}|[$£¥€] ?\d++[.,]\d|\d[.,]\d++\s?[%$£¥€°]")
_DECIMAL = re.compile(r"\d[.,]\d")
# Line breaks, and what XML or UTF-8 cannot hold.
_UNWRITABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")


class TranslateRun(Protocol):
    def __call__(self, run: Marked, column: Hashable = None) -> Marked:
        """The translation of a `run`. The cells of one column of a table have the same `column`."""


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def plain(run: Marked) -> str:
    """The text without its tags."""
    return "".join(piece for piece in run if isinstance(piece, str))


def written(run: Marked, escape: Callable[[str], str] = str) -> str:
    """The source of each tag, and the escaped text between them."""
    return "".join(escape(piece) if isinstance(piece, str) else piece.source for piece in run)


def map_text(run: Marked, change: Callable[[str], str]) -> Marked:
    return [change(piece) if isinstance(piece, str) else piece for piece in run]


def tag_matches(run: Marked, pattern: str, role: Role) -> Marked:
    """Turn each match in the text into a tag. `pattern` has no capturing group."""
    pieces: Marked = []
    for piece in run:
        parts = re.split(f"({pattern})", piece) if isinstance(piece, str) else []
        pieces += [Tag(role, part) if index % 2 else part for index, part in enumerate(parts)] or [piece]
    return merged(pieces)


def _trimmed(run: Marked) -> tuple[Marked, Marked, Marked]:
    """Split the run into leading spaces and tags, the words, and trailing spaces and tags.

    Only the middle is translated, so the rest cannot move.
    """
    partners, opened = {}, []
    for index, piece in enumerate(run):
        if isinstance(piece, Tag) and piece.role is Role.OPEN:
            opened.append(index)
        elif isinstance(piece, Tag) and piece.role is Role.CLOSE:
            partners[index] = opened.pop()
            partners[partners[index]] = index
    words = [
        at for at, piece in enumerate(run) if (piece.strip() if isinstance(piece, str) else piece.role is Role.WORD)
    ]
    reached = [partners.get(index, index) for index in range(words[0], words[-1] + 1)]
    start, end = min(reached), max(reached) + 1
    before, middle, after = run[:start], run[start:end], run[end:]
    if isinstance(first := middle[0], str):
        middle[0] = first.lstrip()
        before.append(first.removesuffix(first.lstrip()))
    if isinstance(last := middle[-1], str):
        middle[-1] = last.rstrip()
        after.insert(0, last.removeprefix(last.rstrip()))
    return before, middle, after


def _unwrapped(text: str) -> str:
    return _SPACES.sub(lambda spaces: " " if spaces[0].strip(" \t") else spaces[0], text)


def _key(run: Marked) -> _Key:
    return tuple(piece if isinstance(piece, str) else piece.role for piece in run)


def in_one_batch[T](convert: Callable[[TranslateRun], T], translate: Callable[[list[Marked]], list[Marked]]) -> T:
    """Let `convert` translate one run at a time, although `translate` is called only once.

    `convert` runs twice: first to collect the distinct runs, then with their translations. Line breaks and control
    characters in a translation become spaces. If a run's translation is unchanged or empty, `convert` gets back the
    same list object.
    """
    sources: dict[_Key, Marked] = {}
    translations: dict[_Key, Marked] = {}
    quantity_columns, unclear_cells = set[Hashable](), defaultdict[Hashable, list[Marked]](list)

    def translate_run(run: Marked, column: Hashable = None) -> Marked:
        if _QUANTITY.search(text := plain(run)) and column is not None:
            quantity_columns.add(column)
        if not (has_letters(text) or _QUANTITY.search(text)):
            if column is None or not _DECIMAL.search(text):
                return run
            if column not in quantity_columns:
                unclear_cells[column].append(run)
                return run
        before, middle, after = _trimmed(merged(run))
        middle = map_text(middle, _unwrapped)
        key = _key(middle)
        source = sources.setdefault(key, middle)
        translation = merged(translations.get(key, source))
        if translation == source:
            return run
        # Equal runs share one translation, which has the first run's Tag objects. Swap in this run's own.
        own_tags = dict(zip(source, middle, strict=True))
        translation = [_UNWRITABLE.sub(" ", p) if isinstance(p, str) else own_tags[p] for p in translation]
        return merged(before + translation + after) if plain(translation).strip() else run

    unchanged = convert(translate_run)
    for column in quantity_columns:
        for cell in unclear_cells[column]:
            translate_run(cell, column)
    if not sources:
        return unchanged
    translations.update(zip(sources, translate([list(run) for run in sources.values()]), strict=True))
    return convert(translate_run)
