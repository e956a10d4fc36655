"""Decide which training pairs to keep. Lengths are in UTF-8 bytes, which compare well across scripts."""

import heapq
from collections.abc import Container, Iterable, Iterator
from hashlib import blake2b
from itertools import chain, islice

from nat_ctc.text.lines import normalise
from nat_ctc_data_prep.corpus import Pair
from nat_ctc_data_prep.parallel import in_parallel

MAX_BYTES = 1000
MAX_RATIO = 4
_RATIO_SLACK = 20  # bytes: "No." may well become "Auf gar keinen Fall."
MAX_HELD_OUT = 1000
REASONS = ("empty side", "too long", "lengths mismatched", "source in valid or test", "duplicate")


def _digest(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest(), "little")


def clean(pairs: Iterable[Pair], held_out: Container[str], dropped: dict[str, int]) -> Iterator[Pair]:
    """Yield the pairs to train on. Each dropped pair is counted in `dropped`, under the first reason that applies."""
    seen: set[int] = set()
    empty, too_long, mismatched, leaked, duplicate = REASONS
    for pair in pairs:
        shorter, longer = len(pair[0].encode()), len(pair[1].encode())
        if shorter > longer:
            shorter, longer = longer, shorter
        if not shorter:
            dropped[empty] += longer > 0  # a row with both sides empty is not counted
        elif longer > MAX_BYTES:
            dropped[too_long] += 1
        elif longer > MAX_RATIO * shorter + _RATIO_SLACK:
            dropped[mismatched] += 1
        elif pair[0] in held_out:
            dropped[leaked] += 1
        elif (digest := hash(pair)) in seen:
            dropped[duplicate] += 1
        else:
            seen.add(digest)
            yield pair


def detokenised(pairs: Iterable[Pair], languages: Pair) -> Iterator[Pair]:
    """Undo Moses' tokeniser, with its escapes and its split hyphens."""
    from sacremoses import MosesDetokenizer  # slow to import

    undo, stream = [MosesDetokenizer(language.split("_")[0]).detokenize for language in languages], iter(pairs)

    def convert(chunk: list[Pair]) -> list[Pair]:
        return [(normalise(undo[0](source.split())), normalise(undo[1](target.split()))) for source, target in chunk]

    return chain.from_iterable(in_parallel(convert, iter(lambda: list(islice(stream, 200)), [])))


def choose_held_out(sources: Iterable[str], count: int) -> set[str]:
    """Choose 5% of `count` sources, up to a limit. The choice is by hash, so it does not depend on their order."""
    size = min(MAX_HELD_OUT, max(count // 20, 1))
    return set(heapq.nsmallest(size, sources, key=lambda source: _digest(source.encode())))
