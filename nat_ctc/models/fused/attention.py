"""Self-attention with a relative-position bias, one head of one sentence at a time, in cache.

Queries go in blocks and the backward pass scores them again: memory is linear in T.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.jit import BLOCK
from nat_ctc.jit.attention import against, copy_rows, product, softmax
from nat_ctc.jit.functions import inlined, whole_vectors
from nat_ctc.jit.lanes import LANES, like, load, store
from nat_ctc.jit.launch import Array, kernel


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
    weights, slopes = np.zeros((padded, BLOCK), np.float32), np.zeros((padded, BLOCK), np.float32)
    turned = np.zeros((width, BLOCK), np.float32)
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
            against(keys, length, queries[first:], size, turned, weights)
            softmax(weights, length, size, bias[h], padded + first)
            if not upstream.size:
                product(results[0, first:], size, width, length, weights, 1, BLOCK, values, False)
                continue
            against(values, length, arriving[first:], size, turned, slopes)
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
