"""The lattice on a CPU. Each sentence runs on one thread."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.ctc.recursion import scratch_size, strided_lattice
from nat_ctc.jit.cache import compiled
from nat_ctc.jit.launch import Array, array, kernel, strided_array, thread_count

NO_LIMITS, NO_PRIOR = np.empty(0, np.int64), np.empty(0)


@compiled
def _scratch_bounds(workers: int, frame_lengths: Array, target_lengths: Array, limits: Array, flow: Array) -> Array:
    """Where each worker's scratch memory starts and ends. A worker gets enough for its own largest sentence."""
    sizes = np.zeros(workers + 1, np.int64)
    for b in range(len(frame_lengths)):
        size = scratch_size(frame_lengths[b], target_lengths[b], limits[b] if len(limits) else 0, flow)
        sizes[b % workers + 1] = max(sizes[b % workers + 1], size)
    return sizes.cumsum()


@kernel
def _lattice_kernel(
    scores: Array,
    batch_stride: int,
    time_stride: int,
    symbol_stride: int,
    gathered: bool,
    columns: Array,
    frame_lengths: Array,
    target_lengths: Array,
    limits: Array,
    log_prior: Array,
    entropy_weight: float,
    reach: float,
    summary: Array,
    flow: Array,
    scratch: Array,
    bounds: Array,
) -> None:
    """Worker w takes the sentences w, w + workers, ..., with `scratch[bounds[w] : bounds[w + 1]]`.

    `scores` is flat, and the strides count elements. `limits` and `log_prior` are empty where they are absent.
    """
    workers = len(bounds) - 1
    for worker in prange(workers):
        for b in range(worker, len(flow), workers):
            strided_lattice(
                scores[b * batch_stride :], time_stride, symbol_stride, gathered, columns[b], frame_lengths[b],
                target_lengths[b], limits[b] if len(limits) else 0, log_prior, entropy_weight, reach,
                summary[b], flow[b], scratch[bounds[worker] : bounds[worker + 1]],
            )  # fmt: skip


def launch_lattice(
    scores: Array,
    gathered: bool,
    columns: Array,
    frame_lengths: Array,
    target_lengths: Array,
    limits: Array,
    log_prior: Tensor | None,
    entropy_weight: float,
    reach: float,
    summary: Array,
    flow: Array,
) -> None:
    """`run_lattice` on NumPy arrays. `scores` may have any layout, and is not copied."""
    strides = [stride // scores.itemsize for stride in scores.strides]
    if scores.flags.c_contiguous:
        flat = scores.ravel()
    else:
        span = 1 + sum((size - 1) * step for size, step in zip(scores.shape, strides, strict=True))
        flat = np.lib.stride_tricks.as_strided(scores, (span,), (scores.itemsize,))
    bounds = _scratch_bounds(min(thread_count(), len(flow)), frame_lengths, target_lengths, limits, flow)
    _lattice_kernel(
        flat, *strides, gathered, columns, frame_lengths, target_lengths, limits,
        NO_PRIOR if log_prior is None else array(log_prior.double()), entropy_weight, reach, summary, flow,
        np.empty(bounds[-1]), bounds,
    )  # fmt: skip


def run_lattice(
    scores: Tensor,
    gathered: bool,
    columns: Tensor,
    frame_lengths: Tensor,
    target_lengths: Tensor,
    limits: Tensor | None,
    spacing: float,
    log_prior: Tensor | None,
    entropy_weight: float,
    reach: float,
    summary: Tensor,
    flow: Tensor,
) -> None:
    """See `nat_ctc.ctc.backend.Backend`."""
    launch_lattice(
        strided_array(scores.float() if scores.dtype == torch.float16 else scores),
        gathered,
        array(columns),
        array(frame_lengths),
        array(target_lengths),
        NO_LIMITS if limits is None else array(limits),
        log_prior,
        entropy_weight,
        reach,
        array(summary),
        array(flow),
    )
