"""The public losses."""

from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nat_ctc.ctc.autograd import ColumnLoss, LogitLoss, ProjectedLoss, SmallLoss
from nat_ctc.ctc.problem import Lengths, Problem, check_floats, check_reduction, validate

Reduction = Literal["sum", "mean", "none"]
_MAX_SMALL_LOGITS = 1 << 21


class Outcome(NamedTuple):
    """A loss, and the lattice's statistics for each pair: the `summary` of `Backend.run_lattice`."""

    loss: Tensor
    summary: Tensor

    @property
    def aligned(self) -> Tensor:
        """Whether each pair has a path, (B,)."""
        return self.summary[:, 0] != -torch.inf

    @property
    def entropy(self) -> Tensor:
        """The entropy of each pair's paths, (B,)."""
        return self.summary[:, 1]

    @property
    def blank_frames(self) -> Tensor:
        """The expected number of blanks in each pair's paths, (B,)."""
        return self.summary[:, 2]


def _is_small(tensor: Tensor, logits: int) -> bool:
    """Whether the batch is so small that call overhead takes longer than the arithmetic."""
    return tensor.is_cpu and not torch.compiler.is_compiling() and logits <= _MAX_SMALL_LOGITS


def logit_outcome(
    logits: Tensor, problem: Problem, reduction: str, zero_infinity: bool, *, normalise: bool = True
) -> Outcome:
    """`ctc_loss` of a validated problem, with its statistics. Without `normalise`, `logits` are log probabilities."""
    options = problem, reduction, zero_infinity, normalise
    is_plain = reduction != "none" and problem.spacing is None and logits.dtype in (torch.float32, torch.float64)
    wants_gradient = logits.requires_grad and torch.is_grad_enabled()
    if is_plain and wants_gradient and _is_small(logits, logits.numel()) and logits.is_contiguous():
        summary = np.empty((logits.shape[0], 3))
        return Outcome(SmallLoss.apply(logits, *options, summary), torch.from_numpy(summary))
    return Outcome(*LogitLoss.apply(logits, *options))


def column_outcome(log_probs: Tensor, problem: Problem) -> Outcome:
    """The summed loss of a validated problem, given only the log probabilities (B, T, U + 1) of its columns."""
    return Outcome(*ColumnLoss.apply(log_probs, problem))


def projected_outcome(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, problem: Problem, reduction: Reduction, zero_infinity: bool
) -> Outcome:
    """`linear_ctc_loss` of a validated problem, with its statistics."""
    inputs = [hidden, weight] if bias is None else [hidden, weight, bias]
    dtype, device = hidden.dtype, hidden.device.type
    if torch.is_autocast_enabled(device) and dtype != torch.float64:
        dtype = torch.get_autocast_dtype(device)
    elif any(tensor.dtype != dtype for tensor in inputs):
        found = ", ".join(str(tensor.dtype) for tensor in inputs)
        raise TypeError(f"Outside autocast, hidden, weight and bias must have one dtype, not {found}.")
    batch, frames, _ = hidden.shape
    if _is_small(hidden, batch * frames * weight.shape[0]) and problem.frame_lengths.tolist() == [frames] * batch:
        return logit_outcome(F.linear(hidden, weight, bias), problem, reduction, zero_infinity)
    # V <= U + 1, so the full logits are no larger than the lattice's scores.
    if weight.shape[0] <= problem.columns.shape[1]:
        padding = torch.arange(frames, device=hidden.device) >= problem.frame_lengths[:, None]
        logits = F.linear(hidden.masked_fill(padding[..., None], 0), weight, bias)
        return logit_outcome(logits, problem, reduction, zero_infinity)
    differentiable = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    return Outcome(*ProjectedLoss.apply(hidden, weight, bias, problem, reduction, zero_infinity, dtype, differentiable))


def ctc_loss(
    logits: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int = 0,
    entropy_weight: float = 0.0,
    spacing: float | None = None,
    log_prior: Tensor | None = None,
    reduction: Reduction = "sum",
    zero_infinity: bool = False,
) -> Tensor:
    """The CTC loss, `-log p(targets) - entropy_weight * H(paths)`, in nats.

    logits is (B, T, V), unnormalised; targets is (B, U), padded with anything; lengths are (B,).

    `spacing` keeps only the paths whose segments are at most `floor(spacing * T / U)` frames long,
    by each pair's own lengths. `log_prior` (V,) is a constant, subtracted from each frame's
    log-softmax. As in torch, "mean" divides each loss by its target length and then averages.

    A pair with no alignment has a loss of inf, or 0 with `zero_infinity`, and a zero gradient. The
    result is float32, or float64 for float64 logits.
    """
    check_floats("logits", logits, "BTV")
    check_reduction(reduction)
    problem = validate(
        logits.shape, logits.device, targets, frame_lengths, target_lengths, blank, entropy_weight, spacing, log_prior
    )
    return logit_outcome(logits, problem, reduction, zero_infinity).loss


def linear_ctc_loss(
    hidden: Tensor,
    weight: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    bias: Tensor | None = None,
    blank: int = 0,
    entropy_weight: float = 0.0,
    spacing: float | None = None,
    log_prior: Tensor | None = None,
    reduction: Reduction = "sum",
    zero_infinity: bool = False,
) -> Tensor:
    """`ctc_loss(F.linear(hidden, weight, bias), ...)`, without holding all of the logits.

    hidden is (B, T, D), weight is (V, D) and bias is (V,). With gradients, `reduction="none"` costs
    four matrix products and the other reductions three.
    """
    check_floats("hidden", hidden, "BTD")
    check_floats("weight", weight, "VD")
    check_reduction(reduction)
    (batch, frames, width), symbols = hidden.shape, weight.shape[0]
    if weight.shape[1] != width:
        raise ValueError(f"weight must have shape (V, D) with hidden's D={width}, not {tuple(weight.shape)}.")
    if bias is not None and bias.shape != (symbols,):
        raise ValueError(f"bias must have shape (V,) with weight's V={symbols}, not {tuple(bias.shape)}.")
    problem = validate(
        (batch, frames, symbols), hidden.device, targets, frame_lengths, target_lengths,
        blank, entropy_weight, spacing, log_prior,
    )  # fmt: skip
    return projected_outcome(hidden, weight, bias, problem, reduction, zero_infinity).loss
