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
    log_probs = logits.log_softmax(2, dtype=torch.float32)
    other = log_probs.detach().roll(len(logits) // 2, 0)
    return ((other.exp() * (other - log_probs)).sum(2) * live).sum() / 2
