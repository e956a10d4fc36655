"""Fuse a number, a formula or a key combination that has tags inside it into one untranslated word."""

import re
from dataclasses import dataclass
from itertools import accumulate

from nat_ctc.text import notation
from nat_ctc.text.markup import Marked, Role, Tag, merged, unparse

# The patterns run on a copy of the line in which these characters stand for tags.
_OPEN, _CLOSE, _WORD, _OTHER = "\ud800\ud801\ud802\ud803"  # no text has a lone surrogate
_SYMBOLS = {Role.OPEN: _OPEN, Role.CLOSE: _CLOSE, Role.WORD: _WORD, Role.VOID: _OTHER, Role.BREAK: _OTHER}
_TAGS = f"[{_OPEN}{_CLOSE}]{{0,4}}+"
_UNIT = re.compile(
    rf"""(?P<number> (?<![\w.,]) {_OPEN}{{0,4}}+ (?P<currency> [$£€¥] {_TAGS} )? \d++
        # In "2020.<sup>1</sup>", the full stop ends the sentence, and the 1 is a footnote.
        (?: {_TAGS} (?: [,:] {_TAGS} | \. (?(currency){_TAGS}) )? \d++ )*+
        (?: {_OPEN} (?:st|nd|rd|th) (?={_CLOSE}) )? {_CLOSE}{{0,4}}+ (?!\w) )
    | (?<![\w'’]) (?: (?: (?:[A-Z][a-z]?){{1,3}} | [kcm]m | ft | log | [a-z] )  # H<sub>2</sub>O, m<sup>2</sup>
        {_OPEN} (?: [\d+\u2212-]{{1,3}} | [ijkx] ) {_CLOSE} ){{1,8}}+ (?:[A-Z][a-z]?){{0,8}}+ (?!\w)
    | {_WORD} (?: [+/:=-] {_WORD} )++  # <kbd>Ctrl</kbd>+<kbd>C</kbd>""",
    re.VERBOSE,
)
_INNER_TAG = re.compile(f"[^{_OPEN}{_CLOSE}][{_OPEN}{_CLOSE}]++.")
_EXPONENT = re.compile(rf"(?<=\d)(?=[{_OPEN}{_CLOSE}]++\d)")
_CONTEXT = 40  # characters on each side, which tell a quantity from a label


@dataclass(frozen=True, eq=False, slots=True)
class Unit(Tag):
    """A WORD tag that the translation replaces by its `parts`."""

    parts: Marked
    is_number: bool


def fuse(marked: Marked, languages: tuple[str, str]) -> Marked:
    """Replace each unit in `marked` by a `Unit`."""
    line = "".join([item if isinstance(item, str) else _SYMBOLS[item.role] for item in marked])
    cells: Marked = []
    fused, done = list[str | Tag](), 0
    for found in _UNIT.finditer(line):
        if not (found[0][0] == _WORD or _INNER_TAG.search(found[0])) or not (place := _balanced(line, *found.span())):
            continue
        cells = cells or [cell for item in marked for cell in (item if isinstance(item, str) else [item])]
        (start, end), own = place, cells[slice(*place)]
        parts = merged(_converted(line, start, own, languages) if found["number"] else own)
        fused += [*merged(cells[done:start]), Unit(Role.WORD, unparse(own), parts, bool(found["number"]))]
        done = end
    return fused + merged(cells[done:]) if fused else marked


def _balanced(line: str, start: int, end: int) -> tuple[int, int] | None:
    """The range without the tags at its ends that have no partner in it; None if another tag has none."""
    depths = list(accumulate(((cell == _OPEN) - (cell == _CLOSE) for cell in line[start:end]), initial=0))
    first = len(line[start:end]) - len(line[start:end].lstrip(_OPEN))
    last = len(line[start:end].rstrip(_CLOSE))
    lowest = min(depths[first : last + 1])
    return (start + lowest, start + last + depths[last] - lowest) if depths[-1] <= lowest >= 0 else None


def _converted(line: str, start: int, cells: Marked, languages: tuple[str, str]) -> Marked:
    """The `cells` of the number at `start`, in the target's notation."""
    end, no_tags = start + len(cells), dict.fromkeys(map(ord, _SYMBOLS.values()))
    # Digits on both sides of a tag, as in 1,500<sup>2</sup>, are two numbers. A caret keeps them apart.
    around = line[max(start - _CONTEXT, 0) : start], _EXPONENT.sub("^", line[start:end]), line[end : end + _CONTEXT]
    before, text, after = (part.translate(no_tags) for part in around)
    converted = notation.number(before + text + after, len(before), len(before + text), languages)
    characters = iter(converted.replace("^", ""))  # an ordinal's ending may be shorter than before
    return [next(characters, "") if isinstance(cell, str) else cell for cell in cells]
