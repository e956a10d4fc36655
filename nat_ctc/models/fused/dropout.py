"""Dropout whose mask is a hash of each element's index: never stored, and fused with its neighbour."""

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
def _dropped(values: Any, at: int, seed: int, rate: float) -> Any:
    bits = (count() + at) * 0x9E3779B1 + seed
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return where(bits < np.int64(rate * 4294967296.0), 0.0, values * (1 / (1 - rate)))


@kernel
def _add_dropped(stream: Array, update: Array, seed: int, rate: float, out: Array) -> None:
    for vector in prange(update.size // LANES):
        at = np.int64(vector) * LANES
        values = _dropped(load(update, at), at, seed, rate)
        store(out, at, values + load(stream, at) if stream.size else values)


@kernel
def _rectify_dropped(values: Array, seed: int, rate: float) -> None:
    for vector in prange(values.size // LANES):
        at = np.int64(vector) * LANES
        inputs = load(values, at)
        store(values, at, where(inputs < 0.0, 0.0, _dropped(inputs, at, seed, rate)))


@kernel
def _gate(outputs: Array, upstream: Array, scale: float, out: Array) -> None:
    for vector in prange(outputs.size // LANES):
        at = np.int64(vector) * LANES
        store(out, at, where(load(outputs, at) > 0.0, load(upstream, at) * scale, 0.0))


class AddDropped(torch.autograd.Function):
    """See `add_dropped`; without a stream, `dropped`."""

    @staticmethod
    def forward(ctx: Any, stream: Tensor | None, update: Tensor, rate: float) -> Tensor:
        ctx.seed, ctx.rate, ctx.dtype = _seed(), rate, update.dtype
        out = (update if stream is None else stream).new_empty(update.shape)
        _add_dropped(array(update[:0] if stream is None else stream), array(update), ctx.seed, rate, array(out))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor, None]:
        out = upstream.new_empty(upstream.shape, dtype=ctx.dtype)
        _add_dropped(array(upstream[:0]), array(upstream), ctx.seed, ctx.rate, array(out))
        return upstream if ctx.needs_input_grad[0] else None, out, None


class RectifyDropped(torch.autograd.Function):
    """See `rectify_dropped`. What was dropped or rectified is 0, so the output is its own mask."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, rate: float) -> Tensor:
        _rectify_dropped(array(values), _seed(), float(rate))
        ctx.mark_dirty(values)
        ctx.save_for_backward(values)
        ctx.scale = 1 / (1 - rate)
        return values

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        out = upstream.new_empty(upstream.shape)
        [outputs] = ctx.saved_tensors
        _gate(array(outputs), array(upstream), ctx.scale, array(out))
        return out, None
