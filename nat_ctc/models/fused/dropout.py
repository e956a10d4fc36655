"""Dropout fused with a residual addition or a ReLU. The mask is a hash of each element's index, and is never stored."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.jit.functions import inlined
from nat_ctc.jit.lanes import LANES, count, load, store, where
from nat_ctc.jit.launch import Array, array, kernel


def _seed() -> int:
    """Drawn from torch's generator, so that `torch.manual_seed` governs the masks."""
    return int(torch.randint(1 << 32, ()))


@inlined
def _apply_dropout(values: Any, at: int, seed: int, rate: float) -> Any:
    """Dropout of one vector, whose first element has the flat index `at`. The hash is MurmurHash3's finaliser."""
    bits = (count() + at) * 0x9E3779B1 + seed
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return where(bits < np.int64(rate * 4294967296.0), 0.0, values * (1 / (1 - rate)))


@kernel
def _add_dropout_kernel(residual: Array, update: Array, seed: int, rate: float, out: Array) -> None:
    """`out = residual + dropout(update)`, on contiguous arrays of whole vectors. An empty `residual` counts as 0."""
    for vector in prange(update.size // LANES):
        at = np.int64(vector) * LANES
        values = _apply_dropout(load(update, at), at, seed, rate)
        store(out, at, values + load(residual, at) if residual.size else values)


@kernel
def _relu_dropout_kernel(values: Array, seed: int, rate: float) -> None:
    """`values = dropout(relu(values))`, on a contiguous array of whole vectors."""
    for vector in prange(values.size // LANES):
        at = np.int64(vector) * LANES
        inputs = load(values, at)
        store(values, at, where(inputs < 0.0, 0.0, _apply_dropout(inputs, at, seed, rate)))


@kernel
def _relu_dropout_backward_kernel(outputs: Array, grad_output: Array, scale: float, out: Array) -> None:
    for vector in prange(outputs.size // LANES):
        at = np.int64(vector) * LANES
        store(out, at, where(load(outputs, at) > 0.0, load(grad_output, at) * scale, 0.0))


class AddDropout(torch.autograd.Function):
    """`residual + dropout(update)`. `residual` may be None."""

    @staticmethod
    def forward(ctx: Any, residual: Tensor | None, update: Tensor, rate: float) -> Tensor:
        ctx.seed, ctx.rate, ctx.dtype = _seed(), rate, update.dtype
        out = (update if residual is None else residual).new_empty(update.shape)
        _add_dropout_kernel(
            array(update[:0] if residual is None else residual), array(update), ctx.seed, rate, array(out)
        )
        return out

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor, None]:
        out = grad_output.new_empty(grad_output.shape, dtype=ctx.dtype)
        _add_dropout_kernel(array(grad_output[:0]), array(grad_output), ctx.seed, ctx.rate, array(out))
        return grad_output if ctx.needs_input_grad[0] else None, out, None


class ReluDropout(torch.autograd.Function):
    """`dropout(relu(values))`, in place. Dropped and negative elements become 0, so the output serves as the mask."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, rate: float) -> Tensor:
        _relu_dropout_kernel(array(values), _seed(), float(rate))
        ctx.mark_dirty(values)
        ctx.save_for_backward(values)
        ctx.scale = 1 / (1 - rate)
        return values

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        out = grad_output.new_empty(grad_output.shape)
        [outputs] = ctx.saved_tensors
        _relu_dropout_backward_kernel(array(outputs), array(grad_output), ctx.scale, array(out))
        return out, None
