"""The fertility model (Gu et al., 2018): each source token is copied as often as it has target tokens."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nat_ctc.models.layers import Encoded, Layer
from nat_ctc.models.translator import CtcTranslator, TranslatorConfig

CLASSES = 50
Rule = Literal["argmax", "mean"]


@dataclass(frozen=True, kw_only=True)
class FertilityConfig(TranslatorConfig):
    """Each unit of fertility becomes `upsampling` frames. Unless `is_ctc`, a frame is a token, and none is blank."""

    uniform_copying: bool = False
    is_ctc: bool = False


def choose(log_probs: Tensor, live: Tensor, rule: Rule) -> Tensor:
    """The fertilities (B, S) of a distribution (B, S, CLASSES); 0 in padding."""
    if rule == "argmax":
        return log_probs.argmax(2) * live
    # Rounding the running sum keeps the length right, where rounding each mean would not.
    means = log_probs.exp() @ torch.arange(CLASSES, device=live.device, dtype=log_probs.dtype) * live
    return F.pad(means.cumsum(1).round(), (1, 0)).diff().long()


def sample(log_probs: Tensor, live: Tensor, uniform: Tensor) -> Tensor:
    """Fertilities (B, S), drawn by inverting the distribution at `uniform` (B, S)."""
    return (log_probs.exp().cumsum(2) < uniform[..., None]).sum(2).clamp(max=CLASSES - 1) * live


class FertilityTranslator(CtcTranslator):
    """The CTC translator's encoder and heads, around another way of making frames."""

    config: FertilityConfig

    def __init__(self, config: FertilityConfig) -> None:
        super().__init__(config)
        del self.splitter
        shape = config.width, config.inner, config.heads, config.dropout
        self.decoder = nn.ModuleList(
            Layer(*shape, cross_attention=True, for_copies=True) for _ in range(config.decoder_layers)
        )
        self.predictor = nn.Linear(config.width, CLASSES)
        self.rule: Rule = "argmax"

    def fertility_log_probs(self, source: Encoded) -> Tensor:
        """(B, S, CLASSES); the last class stands for all greater fertilities too."""
        return self.predictor(source.states).float().log_softmax(2)

    def fertility_losses(self, source: Encoded, fertilities: Tensor) -> Tensor:
        """The negative log probability of each sentence's `fertilities`, (B,)."""
        chosen = self.fertility_log_probs(source).gather(2, fertilities.clamp(max=CLASSES - 1)[..., None])
        return -(chosen[..., 0] * source.live).sum(1)

    def copy(self, tokens: Tensor, lengths: Tensor, fertilities: Tensor) -> tuple[Encoded, Tensor]:
        """The frames, and the position in `tokens` that each copies. There is always at least one."""
        ends = (fertilities * self.config.upsampling).cumsum(1)
        counts = ends[:, -1].clamp(min=1)
        frames = torch.arange(int(counts.max()), device=tokens.device).repeat(len(tokens), 1)
        if self.config.uniform_copying:
            origins = 1 + frames * (lengths[:, None] - 2) // counts[:, None]
        else:
            origins = torch.searchsorted(ends, frames, right=True)
        origins = origins.minimum(lengths[:, None] - 1)
        return Encoded(self.embed_source(tokens.gather(1, origins)), counts), origins

    def frames(self, tokens: Tensor, source: Encoded) -> tuple[Encoded, Tensor]:
        return self.copy(tokens, source.lengths, choose(self.fertility_log_probs(source), source.live, self.rule))
