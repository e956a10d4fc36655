"""Self-attention with a relative-position bias, one head of one sentence at a time, in cache.

Queries go in blocks and the backward pass scores them again: memory is linear in T.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.jit import BLOCK
from nat_ctc.jit.attention import copy_rows, product, query_key_scores, softmax
from nat_ctc.jit.functions import inlined, whole_vectors
from nat_ctc.jit.lanes import LANES, like, load, store
from nat_ctc.jit.launch import Array, array, kernel, thread_count
from nat_ctc.jit.scratch import SLACK, aligned, take


@inlined
def _through_softmax(weights: Any, slopes: Any, length: int, size: int, by_bias: Any, centre: int) -> None:
    """Turn `slopes` from the gradient by the weights into the gradient by the scores."""
    for q in range(0, size, LANES):
        mean = like(0.0, weights)
        for key in range(length):
            mean += load(weights, key * BLOCK + q) * load(slopes, key * BLOCK + q)
        for key in range(length):
            slope = load(weights, key * BLOCK + q) * (load(slopes, key * BLOCK + q) - mean)
            store(slopes, key * BLOCK + q, slope)
            store(by_bias, centre + q - key, load(by_bias, centre + q - key) + slope)


def _scratch_size(time: int, heads: int, width: int) -> int:
    """The number of float32 values that `_heads` takes from its scratch memory."""
    padded = -(-time // LANES) * LANES
    return (7 * width + 2 * BLOCK + 4 * heads) * padded + width * BLOCK + SLACK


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
    scratch: Array,
) -> None:
    """A worker's share of the heads: their outputs or, given `upstream`, their gradients."""
    batch, time, _, heads, width = packed.shape
    padded, reach, model, scale = whole_vectors(time), by_distance.shape[1] // 2, heads * width, width**-0.5
    local, scratch = take(aligned(scratch), (7, padded, width))
    queries, keys, values, arriving, results = local[0], local[1], local[2], local[3], local[4:]
    weights, scratch = take(scratch, (padded, BLOCK))
    slopes, scratch = take(scratch, (padded, BLOCK))
    transposed, scratch = take(scratch, (width, BLOCK))
    bias, scratch = take(scratch, (heads, 2 * padded))
    by_bias, scratch = take(scratch, (heads, 2 * padded))
    for h in range(heads):
        for distance in range(-padded, padded):
            bias[h, padded + distance] = by_distance[h, reach + min(max(distance, -reach), reach)]
    for task in range(batch * heads * worker // workers, batch * heads * (worker + 1) // workers):
        b, h = divmod(task, heads)
        length = max(min(lengths[b], time), 1)
        start, single = b * time * 3 * model + h * width, b * time * model + h * width
        for part in range(3):
            factor = scale if part == 0 else 1.0
            copy_rows(packed, start + part * model, 3 * model, time, width, factor, local[part], 0, width)
        if upstream.size:
            copy_rows(upstream, single, model, time, width, 1.0, arriving, 0, width)
            results[1:] = 0
        for first in range(0, padded, BLOCK):
            size, live = min(BLOCK, padded - first), min(BLOCK, time - first)
            query_key_scores(keys, length, queries[first:], size, transposed, weights)
            softmax(weights, length, size, bias[h], padded + first)
            if not upstream.size:
                product(results[0, first:], size, width, length, weights, 1, BLOCK, values, False)
                continue
            query_key_scores(values, length, arriving[first:], size, transposed, slopes)
            _through_softmax(weights, slopes, length, size, by_bias[h], padded + first)
            product(results[0, first:], size, width, length, slopes, 1, BLOCK, keys, False)
            product(results[1], length, width, live, slopes, BLOCK, 1, queries[first:], True)
            product(results[2], length, width, live, weights, BLOCK, 1, arriving[first:], True)
        if not upstream.size:
            copy_rows(results[0], 0, width, time, width, 1.0, out, single, model)
            continue
        results[1:, length:] = 0  # tiles are whole, and spill into the padding
        for part in range(3):
            factor = scale if part == 0 else 1.0
            copy_rows(results[part], 0, width, time, width, factor, out, start + part * model, 3 * model)
    for h in range(heads):
        for distance in range(-padded, padded):
            by_table[h, reach + min(max(distance, -reach), reach)] += by_bias[h, padded + distance]


@kernel
def _attend(
    packed: Array, by_distance: Array, lengths: Array, upstream: Array, out: Array, by_table: Array, scratch: Array
) -> None:
    workers = len(scratch)
    for worker in prange(workers):
        n = np.int64(worker)
        _heads(n, workers, packed, by_distance, lengths, upstream, out, by_table[n], scratch[n])


def _launch(packed: Tensor, by_distance: Tensor, lengths: Tensor, upstream: Tensor, out: Tensor) -> Tensor:
    batch, time, _, heads, width = packed.shape
    workers = min(thread_count(), batch * heads)
    by_table = torch.zeros(workers, *by_distance.shape)
    scratch = np.empty((workers, _scratch_size(time, heads, width)), np.float32)
    _attend(*map(array, (packed, by_distance.float(), lengths, upstream.view(-1), out.view(-1), by_table)), scratch)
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
