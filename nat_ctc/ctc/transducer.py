"""The transducer's lattice, in torch's own operations: one running sum over the frames for each label."""

import torch
import torch.nn.functional as F
from torch import Tensor


def log_likelihood(blanks: Tensor, labels: Tensor, frame_lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """The log of the sum over all paths, (B,), in float64. A path ends with the blank of the last frame.

    `blanks` (B, T, U + 1) leads to the next frame, and `labels` (B, T, U) to the next label. Both are finite.
    """
    waited = F.pad(blanks.double().cumsum(1), (0, 0, 1, 0))  # the blanks before each frame, along each row
    rows = waited[:, :-1].unbind(2)
    # Each row is kept less its `waited`, so that staying on it costs nothing.
    reached = [torch.zeros_like(rows[0])]
    for label, row, next_row in zip(labels.unbind(2), rows, rows[1:], strict=False):
        reached.append((reached[-1] + row + label - next_row).logcumsumexp(1))
    batch = torch.arange(len(blanks), device=blanks.device)
    return (
        torch.stack(reached, 2)[batch, frame_lengths - 1, target_lengths] + waited[batch, frame_lengths, target_lengths]
    )
