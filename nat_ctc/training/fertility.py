"""The fertility model's own loss, and its fine-tuning against a teacher (Gu et al., 2018)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from nat_ctc.models import fertility
from nat_ctc.models.fertility import FertilityTranslator
from nat_ctc.models.layers import Encoded
from nat_ctc.text.subwords import EOS, PAD, UNK
from nat_ctc.training.objective import Batch

# From sources and targets, right-padded, to the log probabilities (B, U + 1, V) of each next token.
Teacher = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class FertilityObjective:
    """With a `teacher`: `teacher_weight * (RL + BP) + (1 - teacher_weight) * KD`."""

    label_smoothing: float = 0.0
    teacher: Teacher | None = None
    teacher_weight: float = 0.0

    def __call__(self, model: FertilityTranslator, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, summed over the batch, and sums to log."""
        assert batch.fertilities is not None
        source = model.encode(batch.sources, batch.source_lengths)
        frames, logits = _decode(model, batch, source, batch.fertilities)
        is_token = frames.live & (batch.target_lengths[:, None] > 0)  # an empty target has one idle frame
        targets = F.pad(batch.targets, (0, 1))[:, : logits.shape[1]].masked_fill(~is_token, -100)
        tokens = F.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), reduction="sum", label_smoothing=self.label_smoothing
        )
        fertilities = model.fertility_losses(source, batch.fertilities).sum()
        loss = tokens + fertilities
        if self.teacher is not None:
            aligned = reverse_divergence(self.teacher, batch.sources, frames, logits).sum()
            loss = loss.lerp(aligned + self._reinforce(model, batch, source, self.teacher), self.teacher_weight)
        return loss, {"loss": (tokens + fertilities).detach(), "fertility_loss": fertilities.detach()}

    def _reinforce(self, model: FertilityTranslator, batch: Batch, source: Encoded, teacher: Teacher) -> Tensor:
        """Its gradient moves the predictor towards the fertilities whose translations the teacher prefers."""
        with torch.no_grad():
            log_probs, live = model.fertility_log_probs(source), source.live
            drawn = fertility.sample(log_probs, live, torch.rand(live.shape, device=live.device))
            costs = []
            for fertilities in (drawn, fertility.choose(log_probs, live, "mean")):
                frames, logits = _decode(model, batch, source, fertilities)
                # For equally many tokens: by their plain sums, the shorter translation would nearly always win.
                scale = (batch.target_lengths + 1) / (frames.lengths + 1)
                costs.append(reverse_divergence(teacher, batch.sources, frames, logits) * scale)
        torch.clear_autocast_cache()  # weights cast without gradients must not serve the next pass
        return -((costs[0] - costs[1]) * model.fertility_losses(source, drawn)).sum()


def _decode(model: FertilityTranslator, batch: Batch, source: Encoded, fertilities: Tensor) -> tuple[Encoded, Tensor]:
    frames, _ = model.copy(batch.sources, batch.source_lengths, fertilities)
    head = model.decode(frames, source)[-1]
    return frames, model.logits(head).float()


def reverse_divergence(teacher: Teacher, sources: Tensor, frames: Encoded, logits: Tensor) -> Tensor:
    """The teacher's surprise at each position's distribution, given the student's best tokens before it, (B,).

    Its surprise at the end of the sentence counts too: without it, leaving out the end would cost nothing.
    """
    guesses = (logits[..., UNK:].argmax(2) + UNK).masked_fill(~frames.live, PAD)
    with torch.no_grad():
        log_probs = teacher(sources, guesses)
    words = ((logits.softmax(2) * log_probs[:, :-1]).sum(2) * frames.live).sum(1)
    return -words - log_probs[torch.arange(len(logits)), frames.lengths, EOS]
