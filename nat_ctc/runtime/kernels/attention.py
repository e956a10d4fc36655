"""The kernel of self-attention, in float32.

A row of the source is (3, heads, head size): queries, keys, then values. A register's lanes take `WIDE` queries
at a time, and their scores are held as (keys, WIDE), so that the softmax needs no reduction across lanes.
"""

from typing import Any

import numpy as np

from nat_ctc.jit.functions import exp, inlined, maximum
from nat_ctc.jit.lanes import LANES, like, load, loader, read, store, transpose
from nat_ctc.runtime.kernels.intrinsics import WIDE, load_wide, wide, write
from nat_ctc.runtime.kernels.operands import floats, share, sink_of, slot
from nat_ctc.runtime.kernels.steps import bias_reach

_bias_reach = inlined(bias_reach)
_ROWS = 8  # of a tile: that many sums in flight keep two multipliers busy


def _tile_of(lanes: int) -> Any:
    load_vector = loader(lanes)

    @inlined
    def tile(left: Any, rows: int, row_step: int, depth_step: int, right: Any, right_step: int, depth: int) -> Any:
        """For each of `_ROWS` rows i, the sum over k of left[i row_step + k depth_step] times a vector of `right`.

        Rows past the first `rows` repeat the last of those.
        """
        last = (rows - 1) * row_step
        r1, r2, r3, r4 = min(row_step, last), min(2 * row_step, last), min(3 * row_step, last), min(4 * row_step, last)
        r5, r6, r7 = min(5 * row_step, last), min(6 * row_step, last), min(7 * row_step, last)
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = like(0.0, load_vector(right, 0))
        for k in range(depth):
            vector, at = load_vector(right, k * right_step), k * depth_step
            s0 += vector * read(left, at)
            s1 += vector * read(left, at + r1)
            s2 += vector * read(left, at + r2)
            s3 += vector * read(left, at + r3)
            s4 += vector * read(left, at + r4)
            s5 += vector * read(left, at + r5)
            s6 += vector * read(left, at + r6)
            s7 += vector * read(left, at + r7)
        return s0, s1, s2, s3, s4, s5, s6, s7

    return tile


_wide_tile, _narrow_tile = _tile_of(WIDE), _tile_of(LANES)


@inlined
def _transposed_square(matrix: Any, first: int, last: int, stride: int, column: int) -> Any:
    """The columns of a square of `LANES` rows from row `first`, which lie `stride` apart. None is past row `last`."""

    def row(offset: int) -> Any:
        return load(matrix, min(first + offset, last) * stride + column)

    return transpose((row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)))


@inlined
def _transpose_queries(queries: Any, count: int, stride: int, size: int, out: Any) -> None:
    """Write `count` queries as (size, WIDE), scaled."""
    scale = 1 / np.sqrt(size)
    for first in range(0, WIDE, LANES):
        for d in range(0, size, LANES):
            at = d * WIDE + first
            for column in _transposed_square(queries, first, count - 1, stride, d):
                store(out, at, column * scale)
                at += WIDE


@inlined
def _softmax(scores: Any, length: int, bias: Any) -> None:
    """Turn `scores` into weights. `bias[query - key]` is added to each first."""
    peak, mass = wide(-np.inf), wide(0.0)
    for key in range(length):
        biased = load_wide(scores, key * WIDE) + load_wide(bias, -key)
        store(scores, key * WIDE, biased)
        peak = maximum(peak, biased)
    for key in range(length):
        weight = exp(load_wide(scores, key * WIDE) - peak)
        store(scores, key * WIDE, weight)
        mass += weight
    inverse = 1.0 / mass
    for key in range(length):
        store(scores, key * WIDE, load_wide(scores, key * WIDE) * inverse)


@inlined
def _write_rows(sink: Any, at: int, stride: int, count: int, vectors: Any) -> None:
    for row in range(_ROWS):
        if row < count:
            write(sink, at + row * stride, vectors[row])


@inlined
def attend(job: Any, step: Any, part: int, scratch: int) -> None:
    time, width, heads, reach = job.length * step.rate, step.outputs, step.count, _bias_reach(step.rate)
    size, stride, sink = width // heads, 3 * width, sink_of(job, step)
    transposed, scores = floats(scratch), scratch + 4 * size * WIDE
    for task in share(job, part, job.batch * heads):
        sentence, head = task // heads, task % heads
        queries = slot(job, step.source) + 4 * (sentence * time * stride + head * size)
        keys, values = queries + 4 * width, queries + 8 * width
        for first in range(0, time, WIDE):
            count = min(WIDE, time - first)
            _transpose_queries(floats(queries + 4 * first * stride), count, stride, size, transposed)
            for key in range(0, time, _ROWS):
                at = key * WIDE
                for sums in _wide_tile(floats(keys + 4 * key * stride), time - key, stride, 1, transposed, WIDE, size):
                    store(floats(scores), at, sums)
                    at += WIDE
            _softmax(floats(scores), time, floats(job.constants + step.offsets + 4 * ((2 * head + 1) * reach + first)))
            for query in range(0, count, _ROWS):
                weights, out = floats(scores + 4 * query), (sentence * time + first + query) * width + head * size
                for d in range(0, size - WIDE + 1, WIDE):
                    mixed = _wide_tile(weights, _ROWS, 1, WIDE, floats(values + 4 * d), stride, time)
                    _write_rows(sink, out + d, width, count - query, mixed)
                if WIDE > LANES and size % WIDE:
                    rest = _narrow_tile(weights, _ROWS, 1, WIDE, floats(values + 4 * (size - LANES)), stride, time)
                    _write_rows(sink, out + size - LANES, width, count - query, rest)
