"""Put a segment's verbatim spans into its translation: each exactly once, whatever the model did."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from nat_ctc.text.segments import Segment, Segmenter
from nat_ctc.text.subwords import PLACEHOLDERS, Subwords

INSERTED = -1
_PLACEHOLDERS = frozenset(PLACEHOLDERS)
_Item = tuple[int | str, int]  # a symbol or a span, and the index of its token in the translation


def is_wordless(segmenter: Segmenter, segment: Segment) -> bool:
    """Whether there is nothing to translate, so that the segment is its own translation."""
    if not segmenter.placeholders:
        return not segment.ids
    subwords = segmenter.subwords
    return subwords.lettered.isdisjoint(segment.ids) and not any(map(str.isalpha, subwords.decode(segment.ids)))


def restore(segmenter: Segmenter, segment: Segment, translation: Sequence[int]) -> tuple[list[int], list[int]]:
    """Ids without placeholders; and for each, the index of its token in `translation`, or `INSERTED`."""
    if not segment.spans and _PLACEHOLDERS.isdisjoint(translation):
        return list(translation), list(range(len(translation)))
    subwords, waiting = segmenter.subwords, defaultdict[int, deque[tuple[int, str]]](deque)
    positions = [position for position, symbol in enumerate(segment.ids) if symbol in _PLACEHOLDERS]
    for position, span in zip(positions, segment.spans, strict=True):
        waiting[segment.ids[position]].append((position, span))
    items: list[_Item] = []
    for index, symbol in enumerate(translation):
        if waiting.get(symbol):
            items.append((waiting[symbol].popleft()[1], index))
        elif symbol not in _PLACEHOLDERS:
            items.append((symbol, index))
        elif items and items[-1][0] == subwords.space:
            items.pop()
    for position, span in sorted(entry for entries in waiting.values() for entry in entries):
        at = _place(subwords, items, segment.ids, position)
        items[at:at] = [(subwords.space, INSERTED), (span, INSERTED)]
    ids, indices = _spell(subwords, items, apart=False)
    text = subwords.decode(ids)
    if Counter(segment.spans) <= Counter(text[start:end] for start, end in segmenter.verbatim.spans(text)):
        return ids, indices
    return _spell(subwords, items, apart=True)  # a neighbour has run into a span, as "0" would into "5"


def _place(subwords: Subwords, items: list[_Item], source: list[int], position: int) -> int:
    """Where a span goes that the model left out: between two words, as far along as it was in the source."""
    if position == len(source) - 1:
        return len(items)
    if subwords.lettered.isdisjoint(source[position:]):  # it came last, before the stop
        words = [at for at, (item, _) in enumerate(items, 1) if isinstance(item, str) or item in subwords.lettered]
        return max(words, default=0)
    starts = [at for at, (item, _) in enumerate(items) if isinstance(item, int) and subwords.spellings[item][:1] == " "]
    return min(starts, key=lambda at: abs(at - (position - 1) * len(items) / len(source)), default=0)


def _spell(subwords: Subwords, items: list[_Item], apart: bool) -> tuple[list[int], list[int]]:
    """With `apart`, each span is a word of its own."""
    ids: list[int] = []
    indices: list[int] = []
    after_span = False
    for item, index in items:
        spelt = subwords.in_bytes(item) if isinstance(item, str) else [item]
        touches = ids and ids[-1] != subwords.space and not subwords.spellings[spelt[0]].startswith(" ")
        if apart and touches and (after_span or isinstance(item, str)):
            spelt.insert(0, subwords.space)
        ids += spelt
        indices += [index] * len(spelt)
        after_span = isinstance(item, str)
    return ids, indices
