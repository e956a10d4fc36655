"""The label prior (Zeyer, Schlüter and Ney, 2021): a running mean of the model's own posteriors."""

import torch
from torch import Tensor, nn

from nat_ctc.training.posteriors import posteriors

_MOMENTUM = 0.95


class LabelPrior(nn.Module):
    """Changes once an update, so that accumulating batches and sharing them among ranks agree."""

    mean: Tensor

    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.full((symbols,), 1 / symbols))
        self._pending: Tensor | None = None

    def log_prior(self, scale: float) -> Tensor:
        """What `ctc_loss` takes as `log_prior`, (V,)."""
        return scale * self.mean.float().clamp(min=1e-8).log()

    def observe(self, logits: Tensor, counted: Tensor) -> None:
        """Add the posteriors of the `counted` (B, T) frames of `logits` (B, T, V) to this update's."""
        for rows, probs in posteriors(logits):
            total = probs.mul_(counted[rows, :, None]).sum((0, 1))
            self._pending = total if self._pending is None else self._pending + total

    def update(self) -> None:
        """Fold in what all ranks have observed since the last call."""
        pending, self._pending = self._pending, None
        if pending is None:
            return
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.all_reduce(pending)
        observed = (pending / pending.sum()).to(self.mean.dtype)
        self.mean.lerp_(torch.where(observed.isfinite(), observed, self.mean), 1 - _MOMENTUM)
