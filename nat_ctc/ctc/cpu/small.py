"""A small problem's summed loss, with no torch call between the kernels: each would cost as much as its lattice."""

import numpy as np

from nat_ctc.ctc.cpu.lattice import NO_LIMITS, launch_lattice
from nat_ctc.ctc.cpu.softmax import EVERY_FRAME, launch_softmax
from nat_ctc.ctc.problem import Problem
from nat_ctc.ctc.recursion import ALL_PATHS
from nat_ctc.jit.cache import compiled
from nat_ctc.jit.launch import Array


@compiled
def _total(norms: Array, summary: Array, entropy_weight: float, zero_infinity: bool, out: Array) -> None:
    losses = norms.sum(1) - (summary[:, 0] + entropy_weight * summary[:, 1])
    out[()] = (losses[losses != np.inf] if zero_infinity else losses).sum()


def summed_loss(logits: Array, problem: Problem, zero_infinity: bool, summary: Array) -> tuple[Array, Array]:
    """The loss of contiguous `logits` (B, T, V) without spacing, and its gradient. Fills `summary` (B, 3)."""
    (batch, frames, symbols), dtype, weight = logits.shape, logits.dtype, problem.entropy_weight
    columns, frame_lengths = problem.columns.numpy(), problem.frame_lengths.numpy()
    flow = np.empty((batch, frames, columns.shape[1]), dtype)
    launch_lattice(
        logits, False, columns, frame_lengths, problem.target_lengths.numpy(), NO_LIMITS,
        problem.log_prior, weight, ALL_PATHS, summary, flow,
    )  # fmt: skip
    loss, norms, gradient = np.empty((), dtype), np.empty((batch, frames)), np.empty_like(logits)
    scales = (summary[:, 0] != -np.inf).astype(np.float64)
    launch_softmax(
        logits.reshape(-1, symbols), EVERY_FRAME, frame_lengths, columns, flow, scales,
        norms.ravel(), gradient.reshape(-1, symbols),
    )  # fmt: skip
    _total(norms, summary, weight, zero_infinity, loss)
    return loss, gradient
