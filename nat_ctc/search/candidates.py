"""Reduce each frame's V logits to the few symbols that a search will try."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.jit.functions import exponentiate, inlined, largest, maximum, whole_vectors
from nat_ctc.jit.lanes import LANES, load
from nat_ctc.jit.launch import Array, kernel
from nat_ctc.models.layers import Encoded

_CHUNK_ELEMENTS = {"cpu": 1 << 21, "cuda": 1 << 26}
_STRIDE = 4 * LANES


class Candidates(NamedTuple):
    """Each frame's blank, then its K best other symbols in order, (B, T, K + 1); and its normaliser."""

    symbols: Tensor
    log_probs: Tensor
    norms: Tensor


@inlined
def _select(logits: Any, row: Any, first: int, symbols: Any) -> None:
    """Insertion into a short sorted list, which most stretches of `row` fail to enter as a whole."""
    last, found, bar = len(symbols) - 1, 0, -1.0
    for start in range(0, len(row), _STRIDE):
        low = maximum(load(row, start), load(row, start + LANES))
        if largest(maximum(low, maximum(load(row, start + 2 * LANES), load(row, start + 3 * LANES)))) < bar:
            continue
        for v in range(max(start, first), min(start + _STRIDE, len(logits))):
            if found < last or logits[v] > logits[symbols[last]]:
                found = at = min(found + 1, last)
                while at > 1 and logits[v] > logits[symbols[at - 1]]:
                    symbols[at] = symbols[at - 1]
                    at -= 1
                symbols[at] = v
                if found == last:
                    bar = row[symbols[last]]


@kernel
def _best(workers: int, logits: Array, first: int, symbols: Array, norms: Array) -> None:
    for worker in prange(workers):
        row = np.empty(whole_vectors(-(-logits.shape[1] // 4)) * 4, np.float32)
        for n in range(len(logits) * worker // workers, len(logits) * (worker + 1) // workers):
            peak, mass = exponentiate(logits, n, row)
            norms[n] = peak + np.log(mass)
            _select(logits[n], row, first, symbols[n])


def _reduce(logits: Tensor, first: int, count: int) -> Candidates:
    symbols = logits.new_zeros(len(logits), count + 1, dtype=torch.int64)
    if logits.is_cpu:
        norms = logits.new_empty(len(logits))
        _best(logits, first, symbols, norms)
    else:
        norms = logits.logsumexp(1)
        symbols[:, 1:] = logits[:, first:].topk(count).indices + first
    return Candidates(symbols, logits.gather(1, symbols) - norms[:, None], norms)


def find_candidates(frames: Encoded, weight: Tensor, first: int, count: int) -> Candidates:
    """Project the frames by `weight` (V, D), a chunk at a time. The blank is 0; symbols start at `first`."""
    symbols = len(weight)
    chunks = frames.states.flatten(0, 1).split(max(_CHUNK_ELEMENTS[weight.device.type] // symbols, 256))
    parts = [_reduce((chunk @ weight.T).float(), first, min(count, symbols - first)) for chunk in chunks]
    return Candidates(*(torch.cat(field).unflatten(0, frames.states.shape[:2]) for field in zip(*parts, strict=True)))
