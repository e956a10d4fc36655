"""Self-attention with a relative-position bias, one head of one sentence at a time, in cache.

Scores are held as (keys, queries), so that the softmax runs down columns and needs no reduction
across lanes. Queries go in blocks and the backward pass scores them again: memory is linear in T.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import exp, inlined, maximum, whole_vectors
from nat_ctc.jit.lanes import LANES, like, load, read, store
from nat_ctc.jit.launch import Array, kernel

_BLOCK = 64  # queries at a time


@compiled
def _product(
    out: Array,
    rows: int,
    columns: int,
    depth: int,
    left: Array,
    row_step: int,
    depth_step: int,
    right: Array,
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
def _copy(
    source: Any, start: int, stride: int, rows: int, width: int, scale: float, out: Any, at: int, step: int
) -> None:
    for t in range(rows):
        for d in range(0, width, LANES):
            store(out, at + t * step + d, load(source, start + t * stride + d) * scale)


@inlined
def _against(keys: Any, length: int, queries: Any, size: int, turned: Any, out: Any) -> None:
    """out[key, query] = keys[key] . queries[query], for one block of queries."""
    width = keys.shape[1]
    for q in range(size):
        for d in range(width):
            turned[d, q] = queries[q, d]
    _product(out, length, size, width, keys, width, 1, turned, False)


@inlined
def _softmax(scores: Any, length: int, size: int, bias: Any, centre: int) -> None:
    for q in range(0, size, LANES):
        peak, mass = like(-np.inf, scores), like(0.0, scores)
        for key in range(length):
            biased = load(scores, key * _BLOCK + q) + load(bias, centre + q - key)
            store(scores, key * _BLOCK + q, biased)
            peak = maximum(peak, biased)
        for key in range(length):
            weight = exp(load(scores, key * _BLOCK + q) - peak)
            store(scores, key * _BLOCK + q, weight)
            mass += weight
        inverse = 1.0 / mass
        for key in range(length):
            store(scores, key * _BLOCK + q, load(scores, key * _BLOCK + q) * inverse)


@inlined
def _through_softmax(weights: Any, slopes: Any, length: int, size: int, by_bias: Any, centre: int) -> None:
    """Turn `slopes` from the gradient by the weights into the gradient by the scores."""
    for q in range(0, size, LANES):
        mean = like(0.0, weights)
        for key in range(length):
            mean += load(weights, key * _BLOCK + q) * load(slopes, key * _BLOCK + q)
        for key in range(length):
            slope = load(weights, key * _BLOCK + q) * (load(slopes, key * _BLOCK + q) - mean)
            store(slopes, key * _BLOCK + q, slope)
            store(by_bias, centre + q - key, load(by_bias, centre + q - key) + slope)


@inlined
def _heads(
    worker: int,
    workers: int,
    packed: Array,
    by_distance: Array,
    lengths: Array,
    upstream: Array,
    out: Array,
    by_table: Array,
) -> None:
    """A worker's share of the heads: their outputs or, given `upstream`, their gradients."""
    batch, time, _, heads, width = packed.shape
    padded, reach, model, scale = whole_vectors(time), by_distance.shape[1] // 2, heads * width, width**-0.5
    entries = np.minimum(np.maximum(np.arange(-padded, padded), -reach), reach) + reach
    bias, by_bias = np.zeros((heads, 2 * padded), np.float32), np.zeros((heads, 2 * padded), np.float32)
    for h in range(heads):
        for offset, entry in enumerate(entries):
            bias[h, offset] = by_distance[h, entry]
    local = np.zeros((7, padded, width), np.float32)
    queries, keys, values, arriving, results = local[0], local[1], local[2], local[3], local[4:]
    weights, slopes = np.zeros((padded, _BLOCK), np.float32), np.zeros((padded, _BLOCK), np.float32)
    turned = np.zeros((width, _BLOCK), np.float32)
    for task in range(batch * heads * worker // workers, batch * heads * (worker + 1) // workers):
        b, h = divmod(task, heads)
        length = max(min(lengths[b], time), 1)
        start, single = b * time * 3 * model + h * width, b * time * model + h * width
        for part in range(3):
            factor = scale if part == 0 else 1.0
            _copy(packed, start + part * model, 3 * model, time, width, factor, local[part], 0, width)
        if upstream.size:
            _copy(upstream, single, model, time, width, 1.0, arriving, 0, width)
            results[1:] = 0
        for first in range(0, padded, _BLOCK):
            size, live = min(_BLOCK, padded - first), min(_BLOCK, time - first)
            _against(keys, length, queries[first:], size, turned, weights)
            _softmax(weights, length, size, bias[h], padded + first)
            if not upstream.size:
                _product(results[0, first:], size, width, length, weights, 1, _BLOCK, values, False)
                continue
            _against(values, length, arriving[first:], size, turned, slopes)
            _through_softmax(weights, slopes, length, size, by_bias[h], padded + first)
            _product(results[0, first:], size, width, length, slopes, 1, _BLOCK, keys, False)
            _product(results[1], length, width, live, slopes, _BLOCK, 1, queries[first:], True)
            _product(results[2], length, width, live, weights, _BLOCK, 1, arriving[first:], True)
        if not upstream.size:
            _copy(results[0], 0, width, time, width, 1.0, out, single, model)
            continue
        results[1:, length:] = 0  # tiles are whole, and spill into the padding
        for part in range(3):
            factor = scale if part == 0 else 1.0
            _copy(results[part], 0, width, time, width, factor, out, start + part * model, 3 * model)
    for h in range(heads):
        for offset, entry in enumerate(entries):
            by_table[h, entry] += by_bias[h, offset]


@kernel
def _attend(
    workers: int, packed: Array, by_distance: Array, lengths: Array, upstream: Array, out: Array, by_table: Array
) -> None:
    for worker in prange(workers):
        _heads(np.int64(worker), workers, packed, by_distance, lengths, upstream, out, by_table[worker])


def _launch(packed: Tensor, by_distance: Tensor, lengths: Tensor, upstream: Tensor, out: Tensor) -> Tensor:
    by_table = torch.zeros(torch.get_num_threads(), *by_distance.shape)
    _attend(packed, by_distance.float(), lengths, upstream.view(-1), out.view(-1), by_table)
    return by_table


class Attention(torch.autograd.Function):
    """See `self_attention`."""

    @staticmethod
    def forward(ctx: Any, packed: Tensor, by_distance: Tensor, lengths: Tensor) -> Tensor:
        batch, time, _, heads, width = packed.shape
        out = packed.new_empty(batch, time, heads * width)
        _launch(packed, by_distance, lengths, packed.new_empty(0), out)
        ctx.save_for_backward(packed, by_distance, lengths)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None]:
        packed, by_distance, lengths = ctx.saved_tensors
        out = packed.new_empty(packed.shape)
        return out, _launch(packed, by_distance, lengths, upstream.contiguous(), out).sum(0), None
