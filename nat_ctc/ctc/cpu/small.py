"""The fast path for small batches. It calls no torch between the kernels, as each call costs as much as a lattice."""

import numpy as np

from nat_ctc.ctc.cpu.lattice import NO_LIMITS, launch_lattice
from nat_ctc.ctc.cpu.softmax import EVERY_FRAME, launch_softmax
from nat_ctc.ctc.problem import Problem
from nat_ctc.ctc.recursion import ALL_PATHS
from nat_ctc.jit.cache import compiled
from nat_ctc.jit.launch import Array


@compiled
def _sentence_weights(summary: Array, target_lengths: Array, is_mean: bool) -> Array:
    """The weight of each sentence in the loss and its gradient; 0 if it has no alignment."""
    weights = 1 / (np.maximum(target_lengths, 1) * len(summary)) if is_mean else np.ones(len(summary))
    return weights * (summary[:, 0] != -np.inf)


@compiled
def _weighted_sum(
    norms: Array, summary: Array, scales: Array, entropy_weight: float, zero_infinity: bool, out: Array
) -> None:
    total = 0.0
    for b in range(len(summary)):
        loss = norms[b].sum() - (summary[b, 0] + entropy_weight * summary[b, 1])
        if loss != np.inf:
            total += scales[b] * loss
        elif not zero_infinity:
            total += loss
    out[()] = total


def reduced_loss(
    logits: Array, problem: Problem, reduction: str, zero_infinity: bool, normalise: bool, summary: Array
) -> tuple[Array, Array]:
    """The "sum" or "mean" loss of contiguous `logits` (B, T, V) without spacing, and its gradient.

    Fills `summary` (B, 3). Without `normalise` the logits are log probabilities.
    """
    (batch, frames, symbols), dtype, entropy_weight = logits.shape, logits.dtype, problem.entropy_weight
    columns, frame_lengths = problem.columns.numpy(), problem.frame_lengths.numpy()
    target_lengths, flow = problem.target_lengths.numpy(), np.empty((batch, frames, columns.shape[1]), dtype)
    launch_lattice(
        logits, False, columns, frame_lengths, target_lengths, NO_LIMITS,
        problem.log_prior, entropy_weight, ALL_PATHS, summary, flow,
    )  # fmt: skip
    loss, norms, gradient = np.empty((), dtype), np.empty((batch, frames * normalise)), np.empty_like(logits)
    scales = _sentence_weights(summary, target_lengths, reduction == "mean")
    launch_softmax(
        logits.reshape(-1, symbols), EVERY_FRAME, frame_lengths, columns, flow, scales,
        norms.ravel(), gradient.reshape(-1, symbols),
    )  # fmt: skip
    _weighted_sum(norms, summary, scales, entropy_weight, zero_infinity, loss)
    return loss, gradient
