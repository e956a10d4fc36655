"""The lattice on a CPU: one thread a sentence."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.ctc.recursion import sentence_lattice
from nat_ctc.jit.launch import Array, kernel


@kernel
def lattice_kernel(
    workers: int,
    scores: Array,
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
) -> None:
    for worker in prange(workers):
        for b in range(worker, len(scores), workers):
            sentence_lattice(
                scores[b], gathered, columns[b], frame_lengths[b], target_lengths[b],
                limits[b] if len(limits) else 0, log_prior, entropy_weight, reach, summary[b], flow[b],
            )  # fmt: skip


NO_LIMITS, NO_PRIOR = np.empty(0, np.int64), np.empty(0)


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
    lattice_kernel(
        scores.float() if scores.dtype == torch.float16 else scores,
        gathered,
        columns,
        frame_lengths,
        target_lengths,
        NO_LIMITS if limits is None else limits,
        NO_PRIOR if log_prior is None else log_prior.double(),
        entropy_weight,
        reach,
        summary,
        flow,
    )
