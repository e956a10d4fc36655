"""Validate a call's arguments once, and convert them to the form that the kernels use without further checks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nat_ctc.ctc.traceable import traceable
from nat_ctc.jit.cache import compiled
from nat_ctc.jit.launch import Array, array

Lengths = Tensor | Sequence[int]
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Problem(NamedTuple):
    """All inputs of a lattice except its scores. `Backend` describes the fields."""

    columns: Tensor
    frame_lengths: Tensor
    target_lengths: Tensor
    spacing: float | None
    log_prior: Tensor | None
    entropy_weight: float


def check_floats(name: str, tensor: Tensor, shape: str) -> None:
    """Require a floating-point tensor with one dimension for each letter of `shape`."""
    if tensor.dim() != len(shape):
        raise ValueError(f"{name} must have shape ({', '.join(shape)}), not {tuple(tensor.shape)}.")
    if tensor.dtype not in _FLOATS:
        raise TypeError(f"{name} must be floating point, not {tensor.dtype}.")


def check_reduction(reduction: str) -> None:
    if reduction not in ("sum", "mean", "none"):
        raise ValueError(f'reduction must be "sum", "mean" or "none", not {reduction!r}.')


def _integers(name: str, values: Lengths, shape: str, batch: int) -> Tensor:
    tensor = values if isinstance(values, Tensor) else torch.tensor(values)
    if tensor.dim() != len(shape) or tensor.shape[0] != batch:
        raise ValueError(f"{name} must have shape ({', '.join(shape)}) with B={batch}, not {tuple(tensor.shape)}.")
    if tensor.dtype == torch.int64:
        return tensor
    if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
        raise TypeError(f"{name} must hold integers, not {tensor.dtype}.")
    return tensor.long()


def _check_entries(name: str, values: Tensor, bad: Tensor, rule: str) -> None:
    """Raise for the first `bad` entry. On a GPU this is a device-side assertion, which needs no synchronisation."""
    if not bad.is_cpu:
        torch._assert_async(~bad.any(), f"{name} {rule}")
    elif bad.any():
        at = bad.nonzero()[0].tolist()
        raise ValueError(f"{name}{at} is {values[tuple(at)].item()}, but {name} {rule}.")


@compiled
def _fill_columns(
    targets: Array, frame_lengths: Array, target_lengths: Array, frames: int, symbols: int, blank: int, columns: Array
) -> bool:
    """The CPU fast path of `checked_columns`. Returns False for invalid input, which the slow path then reports."""
    columns[:] = blank
    for b in range(len(targets)):
        if not (0 <= frame_lengths[b] <= frames and 0 <= target_lengths[b] <= targets.shape[1]):
            return False
        for u in range(target_lengths[b]):
            if not 0 <= targets[b, u] < symbols or targets[b, u] == blank:
                return False
            columns[b, u + 1] = targets[b, u]
    return True


@traceable(lambda targets, *_: targets.new_empty(targets.shape[0], targets.shape[1] + 1))
def checked_columns(
    targets: Tensor,
    frame_lengths: Tensor,
    target_lengths: Tensor,
    frames: int,
    symbols: int,
    blank: int,
    frames_name: str,
) -> Tensor:
    """Check all lengths and labels. Returns the columns (B, U + 1): the blank, then the labels, padded with blanks."""
    batch, max_labels = targets.shape
    if targets.is_cpu and frame_lengths.is_cpu and target_lengths.is_cpu:
        columns = np.empty((batch, max_labels + 1), np.int64)
        arrays = map(array, (targets, frame_lengths, target_lengths))
        if _fill_columns(*arrays, frames, symbols, blank, columns):
            return torch.from_numpy(columns)
    for name, lengths, letter, limit in (
        (frames_name, frame_lengths, "T", frames),
        ("target_lengths", target_lengths, "U", max_labels),
    ):
        _check_entries(name, lengths, (lengths < 0) | (lengths > limit), f"must be from 0 to {letter}={limit}")
    lengths = target_lengths.to(targets.device, non_blocking=not targets.is_cpu)
    live = torch.arange(max_labels, device=targets.device) < lengths[:, None]
    bad = live & ((targets < 0) | (targets >= symbols) | (targets == blank))
    _check_entries("targets", targets, bad, f"must be from 0 to {symbols - 1} and not the blank, {blank}")
    return F.pad(targets.masked_fill(~live, blank), (1, 0), value=blank).contiguous()


def validate(
    shape: Sequence[int],
    device: torch.device,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
    entropy_weight: float,
    spacing: float | None,
    log_prior: Tensor | None,
    frames_name: str = "frame_lengths",
) -> Problem:
    """Check the arguments that the public functions share, for logits of `shape` (B, T, V).

    `frames_name` is what errors call `frame_lengths`.
    """
    batch, frames, symbols = shape
    non_blocking = device.type != "cpu"
    if not 0 <= blank < symbols:
        raise ValueError(f"blank must be from 0 to V-1={symbols - 1}, not {blank}.")
    if not -math.inf < entropy_weight < math.inf:
        raise ValueError(f"entropy_weight must be finite, not {entropy_weight}.")
    if spacing is not None and not spacing > 0:
        raise ValueError(f"spacing must be positive, or None for no limit, not {spacing}.")
    if log_prior is not None:
        if log_prior.shape != (symbols,):
            raise ValueError(f"log_prior must have shape (V,) with V={symbols}, not {tuple(log_prior.shape)}.")
        log_prior = log_prior.detach().to(device, non_blocking=non_blocking).contiguous()
    targets = _integers("targets", targets, "BU", batch)
    frame_lengths = _integers(frames_name, frame_lengths, "B", batch)
    target_lengths = _integers("target_lengths", target_lengths, "B", batch)
    columns = checked_columns(targets, frame_lengths, target_lengths, frames, symbols, blank, frames_name)
    return Problem(
        columns.to(device, non_blocking=non_blocking),
        frame_lengths.to(device, non_blocking=non_blocking).contiguous(),
        target_lengths.to(device, non_blocking=non_blocking).contiguous(),
        None if spacing is None else float(spacing),
        log_prior,
        float(entropy_weight),
    )
