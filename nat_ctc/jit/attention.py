"""The parts of one head's attention, for training on a CPU.

Scores are held as (keys, queries), so that the softmax runs down columns and needs no reduction across lanes.
"""

from typing import Any

import numpy as np

from nat_ctc.jit import BLOCK
from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import exp, inlined, maximum
from nat_ctc.jit.lanes import LANES, like, load, read, store, transpose


@compiled
def product(
    out: np.ndarray,
    rows: int,
    columns: int,
    depth: int,
    left: np.ndarray,
    row_step: int,
    depth_step: int,
    right: np.ndarray,
    add: bool,
) -> None:
    """out[i, j] = sum over k of left.flat[i * row_step + k * depth_step] * right[k, j], in 8 x 8 tiles."""
    stride, zero = out.shape[1], like(0.0, out)
    for i in range(0, rows, 8):
        for j in range(0, columns, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero
            for k in range(depth):
                vector, at = load(right, k * right.shape[1] + j), i * row_step + k * depth_step
                s0 += vector * read(left, at)
                s1 += vector * read(left, at + row_step)
                s2 += vector * read(left, at + 2 * row_step)
                s3 += vector * read(left, at + 3 * row_step)
                s4 += vector * read(left, at + 4 * row_step)
                s5 += vector * read(left, at + 5 * row_step)
                s6 += vector * read(left, at + 6 * row_step)
                s7 += vector * read(left, at + 7 * row_step)
            at = i * stride + j
            for sums in (s0, s1, s2, s3, s4, s5, s6, s7):
                store(out, at, sums + load(out, at) if add else sums)
                at += stride


@inlined
def copy_rows(
    source: Any, start: int, stride: int, rows: int, width: int, scale: float, out: Any, at: int, step: int
) -> None:
    """Copy scaled rows that lie `stride` apart from `start` to ones that lie `step` apart from `at`."""
    for t in range(rows):
        for d in range(0, width, LANES):
            store(out, at + t * step + d, load(source, start + t * stride + d) * scale)


@inlined
def _eight_rows(matrix: Any, at: int, step: int) -> Any:
    first = load(matrix, at), load(matrix, at + step), load(matrix, at + 2 * step), load(matrix, at + 3 * step)
    at += 4 * step
    return first + (load(matrix, at), load(matrix, at + step), load(matrix, at + 2 * step), load(matrix, at + 3 * step))  # noqa: RUF005


@inlined
def query_key_scores(keys: Any, length: int, queries: Any, size: int, transposed: Any, out: Any) -> None:
    """out[key, query] = keys[key] . queries[query], for one block of queries."""
    width = keys.shape[1]
    for q in range(0, size, LANES):
        for d in range(0, width, LANES):
            at = d * BLOCK + q
            for column in transpose(_eight_rows(queries, q * width + d, width)):
                store(transposed, at, column)
                at += BLOCK
    product(out, length, size, width, keys, width, 1, transposed, False)


@inlined
def softmax(scores: Any, length: int, size: int, bias: Any, centre: int) -> None:
    """Turn `scores` into weights. `bias[centre + query - key]` is added to each first."""
    for q in range(0, size, LANES):
        peak, mass = like(-np.inf, scores), like(0.0, scores)
        for key in range(length):
            biased = load(scores, key * BLOCK + q) + load(bias, centre + q - key)
            store(scores, key * BLOCK + q, biased)
            peak = maximum(peak, biased)
        for key in range(length):
            weight = exp(load(scores, key * BLOCK + q) - peak)
            store(scores, key * BLOCK + q, weight)
            mass += weight
        inverse = 1.0 / mass
        for key in range(length):
            store(scores, key * BLOCK + q, load(scores, key * BLOCK + q) * inverse)
