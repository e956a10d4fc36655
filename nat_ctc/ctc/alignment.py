"""Viterbi alignments, frame posteriors and path entropy. None of them has a gradient.

The arguments are those of `ctc_loss`.
"""

from torch import Tensor

from nat_ctc.ctc import operators
from nat_ctc.ctc.problem import Lengths, Problem, check_floats, validate
from nat_ctc.ctc.recursion import ALL_PATHS, BEST_PATH


def _validated(
    logits: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
    spacing: float | None,
    log_prior: Tensor | None,
) -> Problem:
    check_floats("logits", logits, "BTV")
    return validate(logits.shape, logits.device, targets, frame_lengths, target_lengths, blank, 0.0, spacing, log_prior)


def best_columns(scores: Tensor, gathered: bool, problem: Problem) -> tuple[Tensor, Tensor]:
    """The Viterbi path as indices into `problem.columns`, (B, T), and whether each frame is on a path."""
    _, flow = operators.lattice(scores.detach(), gathered, *problem, BEST_PATH)
    taken, positions = flow.max(2)
    return positions, taken > 0


def viterbi_alignment(
    logits: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int = 0,
    spacing: float | None = None,
    log_prior: Tensor | None = None,
) -> Tensor:
    """The symbols of the likeliest path that collapses to each target, (B, T).

    Frames past a length, and all frames of a pair with no alignment, are -1.
    """
    problem = _validated(logits, targets, frame_lengths, target_lengths, blank, spacing, log_prior)
    positions, taken = best_columns(logits, False, problem)
    return problem.columns.gather(1, positions).masked_fill(~taken, -1)


def frame_posteriors(
    logits: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int = 0,
    spacing: float | None = None,
    log_prior: Tensor | None = None,
) -> Tensor:
    """Given the target, the probability that a frame is a blank or is each label, (B, T, U + 1).

    Column 0 is the blank and column u + 1 is `targets[:, u]`. A frame sums to 1; frames past a
    length, and all frames of a pair with no alignment, are 0.
    """
    problem = _validated(logits, targets, frame_lengths, target_lengths, blank, spacing, log_prior)
    return operators.lattice(logits.detach(), False, *problem, ALL_PATHS)[1]


def path_entropy(
    logits: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int = 0,
    spacing: float | None = None,
    log_prior: Tensor | None = None,
) -> Tensor:
    """The entropy, in nats, of the paths that collapse to each target, (B,); 0 where none does."""
    problem = _validated(logits, targets, frame_lengths, target_lengths, blank, spacing, log_prior)
    summary, flow = operators.lattice(logits.detach(), False, *problem, ALL_PATHS)
    return summary[:, 1].to(flow.dtype)
