"""Join the translations of a line's segments into translations of the line."""

from collections.abc import Sequence
from typing import NamedTuple

from nat_ctc.text.restoring import INSERTED, is_wordless, restore
from nat_ctc.text.segments import Segment, Segmenter


class Translation(NamedTuple):
    """For each token, its log probability and, if known, the position of the source token that it comes from."""

    tokens: Sequence[int]
    score: float
    confidences: Sequence[float]
    sources: Sequence[int] | None = None


def copy_of(segment: Segment) -> Translation:
    """A segment as its own translation."""
    return Translation(segment.ids, 0.0, [0.0] * len(segment.ids), range(len(segment.ids)))


def join(
    segmenter: Segmenter,
    segments: Sequence[Segment],
    found: Sequence[Sequence[Translation]],
    nbest: int = 1,
    length_penalty: float = 1.0,
) -> list[Translation]:
    """`found` has each segment's translations, best first. A runner-up differs from the best in one segment.

    A score is a log probability over `(tokens + 1) ** length_penalty`. `sources` count through all segments.
    """
    found = [
        [copy_of(segment)] if is_wordless(segmenter, segment) else options
        for segment, options in zip(segments, found, strict=True)
    ]
    best = [options[0] for options in found]

    def total(translation: Translation) -> float:
        return translation.score * (len(translation.tokens) + 1) ** length_penalty

    changes = [(at, option) for at, options in enumerate(found) for option in options[1:]]
    if len(segments) > 1:
        changes.sort(key=lambda change: total(best[change[0]]) - total(change[1]))
    joined = []
    for parts in [best, *([*best[:at], option, *best[at + 1 :]] for at, option in changes[: nbest - 1])]:
        score = sum(map(total, parts)) / sum(len(part.tokens) + 1 for part in parts) ** length_penalty
        joined.append(_concatenate(segmenter, segments, parts, score))
    return [joined[0], *sorted(joined[1:], key=lambda translation: -translation.score)]


def _concatenate(
    segmenter: Segmenter, segments: Sequence[Segment], parts: list[Translation], score: float
) -> Translation:
    subwords, offset = segmenter.subwords, 0
    tokens: list[int] = []
    confidences: list[float] = []
    sources: list[int] = []
    for segment, part in zip(segments, parts, strict=True):
        ids, indices = restore(segmenter, segment, part.tokens)
        if tokens and ids and not subwords.spellings[ids[0]].startswith(" "):
            ids, indices = [subwords.space, *ids], [INSERTED, *indices]
        tokens += ids
        confidences += [0.0 if index == INSERTED else part.confidences[index] for index in indices]
        if part.sources is not None:
            for index in indices:
                sources.append(offset + part.sources[index] if index != INSERTED else sources[-1] if sources else 0)
        offset += len(segment.ids)
    return Translation(tokens, score, confidences, sources if len(sources) == len(tokens) else None)
