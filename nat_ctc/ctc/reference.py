"""The loss in plain, slow, differentiable torch: the reference that the kernels are tested against.

`enumerated` sums over every path, straight from the definitions. `recursive` is the textbook recursion in float64, for
cases too large to enumerate. Both take one sentence's (T, V) scores.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Paths(NamedTuple):
    """The log of the total weight of a target's paths, and the entropy of their distribution."""

    log_weight: Tensor
    entropy: Tensor


def frame_scores(logits: Tensor, log_prior: Tensor | None = None) -> Tensor:
    """What a symbol adds to a path's log weight, in float64."""
    return logits.double().log_softmax(1) - (0 if log_prior is None else log_prior)


def collapse(path: Sequence[int], blank: int) -> list[int]:
    """Merge repeats, then drop blanks."""
    return [symbol for symbol, _ in itertools.groupby(path) if symbol != blank]


def _longest_segment(path: Sequence[int], blank: int) -> int:
    """A segment is some blanks and then one label's run; the blanks at the end count as one too."""
    ends = [t + 1 for t, symbol in enumerate(path) if symbol != blank and tuple(path[t + 1 : t + 2]) != (symbol,)]
    return max(after - before for before, after in itertools.pairwise([0, *ends, len(path)]))


def valid_paths(frames: int, target: list[int], blank: int, spacing: float | None = None) -> Tensor:
    """Every path that collapses to `target` within the limit on segments, (N, T)."""
    limit = math.floor(spacing * frames / len(target)) if spacing and target else frames
    paths = [
        path
        for path in itertools.product(sorted({blank, *target}), repeat=frames)
        if collapse(path, blank) == target and _longest_segment(path, blank) <= limit
    ]
    return torch.tensor(paths, dtype=torch.int64).view(len(paths), frames)


def enumerated(scores: Tensor, paths: Tensor) -> Paths:
    """Sum over all `paths` from `valid_paths`, with `scores` from `frame_scores`."""
    weights = scores.gather(1, paths.T).sum(0)
    posterior = weights.log_softmax(0)
    return Paths(weights.logsumexp(0), -(posterior.exp() * posterior).sum())


def recursive(scores: Tensor, target: list[int], blank: int) -> Paths:
    """The forward algorithm on `frame_scores`, for T >= 1 and a target that has a path.

    The entropy is `log Z - E[score]`.
    """
    log_zero = -1e30  # not -inf, whose differences would put NaN in the gradient
    states = torch.tensor([blank, *(symbol for label in target for symbol in (label, blank))])
    emitted = scores[:, states].clamp(min=log_zero)
    may_skip = (states != blank) & (states != states.roll(2))
    transitions = torch.stack([torch.zeros(len(states))] * 2 + [torch.where(may_skip, 0.0, log_zero)]).double()
    weight = emitted[0] + torch.where(torch.arange(len(states)) < 2, 0.0, log_zero)
    mean = emitted[0]
    for row in emitted[1:]:
        before = F.pad(weight, (2, 0), value=log_zero).unfold(0, len(states), 1).flip(0) + transitions
        means = F.pad(mean, (2, 0)).unfold(0, len(states), 1).flip(0)
        weight, mean = before.logsumexp(0) + row, (before.softmax(0) * means).sum(0) + row
    total = weight[-2:].logsumexp(0)
    return Paths(total, total - (weight[-2:].softmax(0) * mean[-2:]).sum())
