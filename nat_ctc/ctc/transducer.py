"""The transducer's lattice, in torch's own operations: one running sum over the frames for each label."""

import torch
import torch.nn.functional as F
from torch import Tensor


def log_likelihood(blanks: Tensor, labels: Tensor, frame_lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """The log of the sum over all paths, (B,), in float64. A path ends with the blank of the last frame.

    `blanks` (B, T, U + 1) holds the log probabilities of moving to the next frame, and `labels` (B, T, U) those of
    emitting the next label. Both must be finite.
    """
    blank_sums = F.pad(blanks.double().cumsum(1), (0, 0, 1, 0))  # [b, t, u]: the sum of `blanks[b, :t, u]`
    rows = blank_sums[:, :-1].unbind(2)
    # Each alpha is stored minus its `blank_sums`. Blank transitions then add nothing, and the recursion over frames is
    # one logcumsumexp.
    alphas = [torch.zeros_like(rows[0])]
    for label, row, next_row in zip(labels.unbind(2), rows, rows[1:], strict=False):
        alphas.append((alphas[-1] + row + label - next_row).logcumsumexp(1))
    batch = torch.arange(len(blanks), device=blanks.device)
    return (
        torch.stack(alphas, 2)[batch, frame_lengths - 1, target_lengths]
        + blank_sums[batch, frame_lengths, target_lengths]
    )
