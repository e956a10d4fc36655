"""Consistency regularisation (CR-CTC; Yao et al., 2025) for text."""

import torch
from torch import Tensor

from nat_ctc.text.subwords import UNK


def two_views(tokens: Tensor, masking: float) -> Tensor:
    """`tokens` (B, S) twice, as (2B, S), each with its own words masked. Special symbols stay."""
    tokens = tokens.repeat(2, 1)
    return tokens.masked_fill((torch.rand(tokens.shape, device=tokens.device) < masking) & (tokens > UNK), UNK)


def disagreement(logits: Tensor, live: Tensor) -> Tensor:
    """Half the sum of each view's KL divergence from the other, which is held fixed, over `live` frames."""
    # The normalisers cancel in that sum. With the gap held fixed, the gradient is right too.
    first, second = logits.float().chunk(2)
    with torch.no_grad():
        gap = first.softmax(2).sub_(second.softmax(2)).mul_(live.chunk(2)[0][..., None])
    with torch.autocast(logits.device.type, enabled=False):
        return torch.linalg.vecdot(gap, first - second).sum() / 2
