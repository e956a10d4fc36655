"""Put a segment's verbatim spans into its translation: each exactly once, whatever the model did."""

from collections import Counter
from collections.abc import Container, Sequence
from itertools import pairwise

from nat_ctc.text.segments import Segment, Segmenter
from nat_ctc.text.subwords import PLACEHOLDERS, Subwords

INSERTED = -1
_NEAR = 6  # tokens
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
    subwords = segmenter.subwords
    positions = [position for position, symbol in enumerate(segment.ids) if symbol in _PLACEHOLDERS]
    spans, chosen = dict(zip(positions, segment.spans, strict=True)), _match(segment.ids, translation)
    items: list[_Item] = []
    for index, symbol in enumerate(translation):
        if index in chosen:
            items.append((spans[chosen[index]], index))
        elif symbol not in _PLACEHOLDERS:
            items.append((symbol, index))
        elif items and items[-1][0] == subwords.space:
            items.pop()

    def lacking(ids: list[int]) -> Counter[str]:
        text = subwords.decode(ids)
        return Counter(segment.spans) - Counter(text[start:end] for start, end in segmenter.verbatim.spans(text))

    spelt = _spell(subwords, items, ())
    missing = lacking(spelt[0])  # not a span that the model has spelt out by itself
    if not missing:
        return spelt
    for position in sorted(spans.keys() - chosen.values()):
        if missing[spans[position]] > 0:
            missing[spans[position]] -= 1
            _insert(subwords, items, spans[position], segment.ids, position)
    # A span that is still lacking has a neighbour running into it, as "0" would into "5".
    return _spell(subwords, items, lacking(_spell(subwords, items, ())[0]))


def _match(source: list[int], translation: Sequence[int]) -> dict[int, int]:
    """The source position for each placeholder of the translation: in order, or the nearest if some are left out."""
    chosen = {}
    for symbol in _PLACEHOLDERS.intersection(source):
        positions, indices = ([at for at, found in enumerate(ids) if found == symbol] for ids in (source, translation))
        for count, index in enumerate(indices[: len(positions)]):
            spare = max(len(positions) - (len(indices) - count), 0)
            gaps = [abs(at / len(source) - index / len(translation)) for at in positions[: spare + 1]]
            chosen[index], *positions = positions[gaps.index(min(gaps)) :]
    return chosen


def _insert(subwords: Subwords, items: list[_Item], span: str, source: list[int], position: int) -> None:
    """Put a span that the model left out between two words, about as far along as it was in the source."""
    texts = [item if isinstance(item, str) else subwords.spellings[item] for item, _ in items] + [""]
    # A space before another, or before a stop, shows where the model meant to have it.
    holes = [at + 1 for at, (text, after) in enumerate(pairwise(texts)) if text == " " and after[:1] in " .,;:!?"]
    if position == len(source) - 1:
        places = [len(items)]
    elif subwords.lettered.isdisjoint(source[position:]):  # it came last, before the stop
        places = [max((at for at, text in enumerate(texts, 1) if any(map(str.isalnum, text))), default=0)]
    else:
        places = [at for at, text in enumerate(texts) if text.startswith(" ")]
    wanted = (position - 1) * len(items) / len(source)
    holes = [at for at in holes if abs(at - wanted) <= _NEAR]
    at = min(holes or places, key=lambda at: abs(at - wanted), default=0)
    items[at:at] = [(subwords.space, INSERTED)] * (not holes) + [(span, INSERTED)]


def _spell(subwords: Subwords, items: list[_Item], apart: Container[str]) -> tuple[list[int], list[int]]:
    """Each span in `apart` is a word of its own."""
    ids: list[int] = []
    indices: list[int] = []
    after_span = False
    for item, index in items:
        spelt = subwords.in_bytes(item) if isinstance(item, str) else [item]
        touches = ids and ids[-1] != subwords.space and not subwords.spellings[spelt[0]].startswith(" ")
        if touches and (after_span or item in apart):
            spelt.insert(0, subwords.space)
        ids += spelt
        indices += [index] * len(spelt)
        after_span = item in apart
    return ids, indices
