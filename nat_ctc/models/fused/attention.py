"""Fused CPU self-attention with a relative-position bias. It does one head of one sentence at a time, in cache.

Queries are processed in blocks, and the backward pass recomputes their scores, so memory is linear in T.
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
def _softmax_backward(weights: Any, grad_scores: Any, length: int, size: int, grad_bias: Any, centre: int) -> None:
    """Overwrite `grad_scores`, the gradient of the attention weights, with the gradient of the scores.

    Both arrays are (keys, BLOCK), with `length` keys and `size` queries in use. The result is also added to
    `grad_bias[centre + query - key]`.
    """
    for q in range(0, size, LANES):
        expected = like(0.0, weights)
        for key in range(length):
            expected += load(weights, key * BLOCK + q) * load(grad_scores, key * BLOCK + q)
        for key in range(length):
            gradient = load(weights, key * BLOCK + q) * (load(grad_scores, key * BLOCK + q) - expected)
            store(grad_scores, key * BLOCK + q, gradient)
            store(grad_bias, centre + q - key, load(grad_bias, centre + q - key) + gradient)


def _scratch_size(time: int, heads: int, head_dim: int) -> int:
    """The number of float32 values that `_attend_heads` takes from its scratch memory."""
    padded = -(-time // LANES) * LANES
    return (7 * head_dim + 2 * BLOCK + 4 * heads) * padded + head_dim * BLOCK + SLACK


@inlined
def _attend_heads(
    worker: int,
    workers: int,
    packed: Array,
    by_distance: Array,
    lengths: Array,
    grad_output: Array,
    out: Array,
    grad_by_distance: Array,
    scratch: Array,
) -> None:
    """Compute one worker's share of the B * H heads: their outputs or, if `grad_output` is not empty, their gradients.

    `packed` is contiguous (B, T, 3, H, D / H). In the forward pass `out` is (B, T, D), flattened. In the backward pass
    it has the layout of `packed`, and `grad_output` is (B, T, D), flattened. Each head is first copied to contiguous
    scratch memory, with T padded to whole vectors.
    """
    batch, time, _, heads, head_dim = packed.shape
    padded, max_distance = whole_vectors(time), by_distance.shape[1] // 2
    model_dim, scale = heads * head_dim, head_dim**-0.5
    local, scratch = take(aligned(scratch), (7, padded, head_dim))
    # `results` holds the head's output, or the gradients of its queries, keys and values.
    queries, keys, values, grad_head, results = local[0], local[1], local[2], local[3], local[4:]
    weights, scratch = take(scratch, (padded, BLOCK))
    grad_scores, scratch = take(scratch, (padded, BLOCK))
    transposed, scratch = take(scratch, (head_dim, BLOCK))
    bias, scratch = take(scratch, (heads, 2 * padded))
    grad_bias, scratch = take(scratch, (heads, 2 * padded))
    for h in range(heads):
        for distance in range(-padded, padded):
            bias[h, padded + distance] = by_distance[h, max_distance + min(max(distance, -max_distance), max_distance)]
    for task in range(batch * heads * worker // workers, batch * heads * (worker + 1) // workers):
        b, h = divmod(task, heads)
        length = max(min(lengths[b], time), 1)
        packed_start, output_start = b * time * 3 * model_dim + h * head_dim, b * time * model_dim + h * head_dim
        for part in range(3):
            factor = scale if part == 0 else 1.0
            copy_rows(
                packed, packed_start + part * model_dim, 3 * model_dim, time, head_dim, factor, local[part], 0, head_dim
            )
        if grad_output.size:
            copy_rows(grad_output, output_start, model_dim, time, head_dim, 1.0, grad_head, 0, head_dim)
            results[1:] = 0
        for first in range(0, padded, BLOCK):
            size, live = min(BLOCK, padded - first), min(BLOCK, time - first)
            query_key_scores(keys, length, queries[first:], size, transposed, weights)
            softmax(weights, length, size, bias[h], padded + first)
            if not grad_output.size:
                product(results[0, first:], size, head_dim, length, weights, 1, BLOCK, values, False)
                continue
            query_key_scores(values, length, grad_head[first:], size, transposed, grad_scores)
            _softmax_backward(weights, grad_scores, length, size, grad_bias[h], padded + first)
            product(results[0, first:], size, head_dim, length, grad_scores, 1, BLOCK, keys, False)
            product(results[1], length, head_dim, live, grad_scores, BLOCK, 1, queries[first:], True)
            product(results[2], length, head_dim, live, weights, BLOCK, 1, grad_head[first:], True)
        if not grad_output.size:
            copy_rows(results[0], 0, head_dim, time, head_dim, 1.0, out, output_start, model_dim)
            continue
        results[1:, length:] = 0  # products write whole tiles, which extend into the padding
        for part in range(3):
            factor = scale if part == 0 else 1.0
            copy_rows(
                results[part], 0, head_dim, time, head_dim, factor, out, packed_start + part * model_dim, 3 * model_dim
            )
    for h in range(heads):
        for distance in range(-padded, padded):
            clipped = min(max(distance, -max_distance), max_distance)
            grad_by_distance[h, max_distance + clipped] += grad_bias[h, padded + distance]


@kernel
def _attention_kernel(
    packed: Array,
    by_distance: Array,
    lengths: Array,
    grad_output: Array,
    out: Array,
    grad_by_distance: Array,
    scratch: Array,
) -> None:
    workers = len(scratch)
    for worker in prange(workers):
        n = np.int64(worker)
        _attend_heads(n, workers, packed, by_distance, lengths, grad_output, out, grad_by_distance[n], scratch[n])


def _launch(packed: Tensor, by_distance: Tensor, lengths: Tensor, grad_output: Tensor, out: Tensor) -> Tensor:
    batch, time, _, heads, head_dim = packed.shape
    workers = min(thread_count(), batch * heads)
    grad_by_distance = torch.zeros(workers, *by_distance.shape)
    scratch = np.empty((workers, _scratch_size(time, heads, head_dim)), np.float32)
    _attention_kernel(
        *map(array, (packed, by_distance.float(), lengths, grad_output.view(-1), out.view(-1), grad_by_distance)),
        scratch,
    )
    return grad_by_distance


class Attention(torch.autograd.Function):
    """See `self_attention`."""

    @staticmethod
    def forward(ctx: Any, packed: Tensor, by_distance: Tensor, lengths: Tensor) -> Tensor:
        batch, time, _, heads, head_dim = packed.shape
        out = packed.new_empty(batch, time, heads * head_dim)
        _launch(packed, by_distance, lengths, packed.new_empty(0), out)
        ctx.save_for_backward(packed, by_distance, lengths)
        return out

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, None]:
        packed, by_distance, lengths = ctx.saved_tensors
        out = packed.new_empty(packed.shape)
        return out, _launch(packed, by_distance, lengths, grad_output.contiguous(), out).sum(0), None
