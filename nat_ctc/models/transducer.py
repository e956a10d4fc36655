"""The transducer (Graves, 2012): the CTC translator's frames, joined with a network over the tokens so far.

As in that paper, a label's logit is the frame's plus the prediction network's, so the normalisers of all
T x U pairs are one matrix product and nothing has the size B x T x U x V. Whether to emit at all is a small
joint network of its own, which can tell that a frame's word has been said.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nat_ctc.models.layers import Encoded, Projection
from nat_ctc.models.translator import CtcTranslator, TranslatorConfig
from nat_ctc.text.subwords import BLANK, UNK

_GATE_WIDTH = 64


class Transducer(CtcTranslator):
    """Labels are the symbols from `UNK` on."""

    def __init__(self, config: TranslatorConfig) -> None:
        super().__init__(config)
        self.predictor = nn.GRU(config.width, config.width, batch_first=True)
        self.predictor_norm = nn.LayerNorm(config.width)
        self.frame_gate = nn.Linear(config.width, _GATE_WIDTH)
        self.state_gate = Projection(config.width, _GATE_WIDTH)
        self.gate = nn.Parameter(torch.zeros(_GATE_WIDTH))

    def predict(self, symbols: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The states after each of `symbols` (B, U), which begin with the blank, and the last memory (B, D)."""
        embedded = F.dropout(self.embed(symbols), self.config.dropout, self.training)
        states, memory = self.predictor(embedded, None if memory is None else memory[None])
        return self.predictor_norm(states), memory[0]

    def emission_logits(self, frames: Tensor, states: Tensor) -> Tensor:
        """The log odds of a label against the blank. `frames` and `states` broadcast."""
        return (self.frame_gate(frames) + self.state_gate(states)).relu() @ self.gate

    def label_logits(self, states: Tensor) -> Tensor:
        """The labels' logits, for the sums of frames and states."""
        return F.linear(states, self.embedding.weight[UNK:]).float()

    def lattice(self, frames: Encoded, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Log probabilities: of the blank after u labels, (B, T, U + 1), and of the next label, (B, T, U)."""
        states, _ = self.predict(F.pad(targets, (1, 0), value=BLANK))
        odds = self.emission_logits(frames.states[:, :, None], states[:, None]).float()
        with torch.autocast(targets.device.type, enabled=False):
            sides = frames.states.float(), states[:, :-1].float()
            logits = [F.linear(side, self.embedding.weight[UNK:].float()) for side in sides]
            peaks = [each.detach().amax(2, keepdim=True) for each in logits]
            by_frame, by_state = (each.sub_(peak).exp_() for each, peak in zip(logits, peaks, strict=True))
            norms = (by_frame @ by_state.mT).clamp(min=1e-30).log() + peaks[0] + peaks[1].mT
            labels = self.embedding(targets).float()
            chosen = sides[0] @ labels.mT + (sides[1] * labels).sum(2)[:, None]
        return F.logsigmoid(-odds), F.logsigmoid(odds[..., :-1]) + chosen - norms
