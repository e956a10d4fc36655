"""Replace the placeholders in a translation by their spans.

Each span appears exactly once, whatever the model wrote.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from nat_ctc.text.markup import Tag
from nat_ctc.text.segments import SLOTS, Segment, Segmenter
from nat_ctc.text.spans import Span
from nat_ctc.text.subwords import HINT_MARKS, PLACEHOLDERS, Subwords
from nat_ctc.text.units import Unit
from nat_ctc.text.verbatim import Kind

INSERTED = -1
_MAX_HOLE_DISTANCE = 6  # tokens
_PLACEHOLDERS = frozenset(PLACEHOLDERS)
RESERVED = _PLACEHOLDERS.union(HINT_MARKS)  # the symbols that do not stand for text


class Piece(NamedTuple):
    """A piece of a translation's text, and the index of the model's token that it comes from, or `INSERTED`.

    If it is a span, `position` is the index of its placeholder in the source.
    """

    text: str | Tag
    token: int = INSERTED
    position: int | None = None


def is_wordless(segmenter: Segmenter, segment: Segment) -> bool:
    """Whether there is nothing to translate, so that the segment is its own translation."""
    return not (has_words(segmenter.subwords, segment.ids) if segmenter.placeholders else segment.ids)


def has_words(subwords: Subwords, ids: Sequence[int]) -> bool:
    """Whether `ids` spell any letter."""
    return not subwords.lettered.isdisjoint(ids) or any(map(str.isalpha, subwords.decode(ids)))


def restore(subwords: Subwords, segment: Segment, translation: Sequence[int]) -> list[Piece]:
    """The text of `translation`, with its placeholders replaced by the segment's spans."""
    positions = [position for position, symbol in enumerate(segment.ids) if symbol in _PLACEHOLDERS]
    spans, pieces = dict(zip(positions, segment.spans, strict=True)), list[Piece]()
    chosen = _match_placeholders(segment.ids, positions, translation) if spans else {}
    for index, (symbol, text) in enumerate(zip(translation, subwords.spell(translation), strict=True)):
        if index in chosen:
            pieces.append(Piece("", index, chosen[index]))
        elif symbol in RESERVED:
            if pieces and pieces[-1].text == " ":
                pieces.pop()
        elif text:
            pieces.append(Piece(text, index))
    if not spans:
        return pieces
    spelt = "".join([str(piece.text) or " " for piece in pieces]) if len(chosen) < len(spans) else ""
    for position in sorted(spans.keys() - chosen.values()):
        # The model may have written the span's text itself. That counts only in a segment without tags, because placing
        # a tag needs the span's alignment.
        own, count = spans[position].text, 0
        if isinstance(own, str) and not spans[position].ordered and not segment.tags:
            spelt, count = re.subn(rf"(?<![\w.,]){re.escape(own)}(?![.,]?\w)", " ", spelt, count=1)
        if not count:
            _insert_missing_span(subwords, pieces, segment.ids, position)
    return _write_spans(pieces, spans)


def _match_placeholders(source: list[int], positions: list[int], translation: Sequence[int]) -> dict[int, int]:
    """Map the index of each placeholder in the translation to its span's source position. Extra ones are left out."""
    chosen, emitted = dict[int, int](), [index for index, symbol in enumerate(translation) if symbol in _PLACEHOLDERS]
    for slots in PLACEHOLDERS[:SLOTS], PLACEHOLDERS[SLOTS:]:
        wanted = [position for position in positions if source[position] in slots]
        indices = [index for index in emitted if translation[index] in slots]
        if len(wanted) > SLOTS:  # each placeholder symbol then stands for several spans, so match by order
            chosen |= _match_in_order(source, wanted, translation, indices)
            continue
        by_symbol = {source[position]: position for position in wanted}
        chosen |= {index: by_symbol.pop(translation[index]) for index in indices if translation[index] in by_symbol}
        chosen |= zip((index for index in indices if index not in chosen), by_symbol.values(), strict=False)
    return chosen


def _match_in_order(
    source: list[int], positions: list[int], translation: Sequence[int], indices: list[int]
) -> dict[int, int]:
    """A monotonic matching of as many placeholders as possible.

    It prefers equal symbols and similar relative positions.
    """
    best: list[tuple[float, tuple]] = [(0.0, ())] * (len(positions) + 1)
    for index in indices:
        row = [best[0]]
        for at, position in enumerate(positions):
            gain = (
                3
                + (source[position] == translation[index]) / 2
                - abs(position / len(source) - index / len(translation))
            )
            row.append(max(row[-1], best[at + 1], (best[at][0] + gain, (*best[at][1], (index, position)))))
        best = row
    return dict(best[-1][1])


def _insert_missing_span(subwords: Subwords, pieces: list[Piece], source: list[int], position: int) -> None:
    """Insert a span that the model dropped between two words, at about its relative position in the source."""
    texts = [str(piece.text) or "0" for piece in pieces] + [""]
    # A hole is a space before another space or before punctuation. It shows where the model dropped the placeholder.
    holes = [at + 1 for at, (text, after) in enumerate(pairwise(texts)) if text == " " and after[:1] in " .,;:!?"]
    if position == len(source) - 1:
        places = [len(pieces)]
    elif subwords.lettered.isdisjoint(source[position:]):  # it came last, before the final punctuation
        places = [max((at for at, text in enumerate(texts, 1) if any(map(str.isalnum, text))), default=0)]
    else:
        places = [at for at, text in enumerate(texts) if text.startswith(" ")]
    wanted = (position - 1) * len(pieces) / len(source)
    holes = [at for at in holes if abs(at - wanted) <= _MAX_HOLE_DISTANCE]
    at = min(holes or places, key=lambda at: abs(at - wanted), default=0)
    pieces[at:at] = [Piece(" ")] * (not holes) + [Piece("", INSERTED, position)]


def _write_spans(pieces: list[Piece], spans: dict[int, Span]) -> list[Piece]:
    """Fill in the spans' text and fix the spaces around them.

    A span touches a word only if it did in the source, and two numbers never merge into one.
    """
    positions = (piece.position for piece in pieces if piece.position is not None)
    ordered = iter(sorted(position for position in positions if spans[position].ordered))
    result: list[Piece] = []
    last, tail = None, ""  # the span just written, if any; and the last two characters
    for piece in pieces:
        span = None if piece.position is None else spans[piece.position]
        if span is not None:
            position = next(ordered) if span.ordered else piece.position
            span = spans[position]  # type: ignore[index]
            piece = Piece(_span_text(span, is_first=not tail.strip() and len(result) < 2), piece.token, position)
            if span.joins_left and result and result[-1].text == " " and tail[:1].isalnum():
                result.pop()
                tail = ""
        elif last is not None and last.joins_right:
            piece = piece._replace(text=str(piece.text).lstrip(" "))
        # A German ordinal such as "3." already has its full stop.
        elif last is not None and tail.endswith(".") and last.is_numeric:
            piece = piece._replace(text=str(piece.text).removeprefix("."))
        # Remove the extra space that a dropped placeholder leaves.
        if tail.endswith(" ") and isinstance(piece.text, str):
            piece = piece._replace(text=piece.text.lstrip(" "))
        if not (text := _as_text(piece.text)):
            continue
        if (span or last or text[0].isdigit()) and _needs_space(tail, text, last, span, result):
            result.append(Piece(" "))
        result.append(piece)
        last, tail = span, (tail + text)[-2:]
    if [piece.text for piece in result[-2:]] == [" ", "."]:  # the space of a placeholder that the model dropped
        del result[-2]
    return result


def _as_text(item: str | Tag) -> str:
    """What counts for spacing. A tag that stands for a word counts as a letter."""
    if isinstance(item, Unit) and item.is_number:
        return "".join([part for part in item.parts if isinstance(part, str)])
    return item if isinstance(item, str) else "x"


def _span_text(span: Span, is_first: bool) -> str | Tag:
    """A term that starts the sentence gets a capital, unless it has one elsewhere, as iPhone does."""
    if is_first and span.kind == Kind.TERM and str(span.text).split()[0].islower():
        return str(span.text)[0].upper() + str(span.text)[1:]
    return span.text


def _needs_space(tail: str, text: str, last: Span | None, span: Span | None, written: list[Piece]) -> bool:
    """Whether `text` needs a space before it, so that it does not merge with a span, or a span with the text before."""
    if not tail or tail[-1] == " " or text[0] == " " or (span and span.joins_left) or (last and last.joins_right):
        return False
    if text[0].isdigit() and re.fullmatch(r"\d[.,:]", tail):
        return span is not None or (len(written) > 1 and written[-2].position is not None)
    if span is not None:
        return last is not None or (tail[-1].isalnum() and (tail[-1].isascii() or tail[-1].islower()))
    # A number may take an ending, as in "1990er".
    return last is not None and (text[0].isdigit() or text[0].isupper() or (text[0].islower() and not last.is_numeric))
