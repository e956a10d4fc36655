"""One training step of a CTC translator, with every objective as an option."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from nat_ctc.ctc import dependent
from nat_ctc.ctc.loss import Outcome, column_outcome, logit_outcome, projected_outcome
from nat_ctc.ctc.problem import Problem, validate
from nat_ctc.models.fertility import FertilityTranslator
from nat_ctc.models.layers import Encoded
from nat_ctc.models.translator import CtcTranslator, Head
from nat_ctc.text.subwords import BLANK
from nat_ctc.training.consistency import disagreement, two_views
from nat_ctc.training.glancing import glance
from nat_ctc.training.ngrams import bigram_f_score
from nat_ctc.training.prior import LabelPrior
from nat_ctc.training.sampling import Output, sample_output


class Batch(NamedTuple):
    """Right-padded sources (B, S) and targets (B, U). A dummy batch only keeps a rank in step.

    A fertility model also needs each source position's number of target tokens, (B, S).
    """

    sources: Tensor
    source_lengths: Tensor
    targets: Tensor
    target_lengths: Tensor
    is_dummy: bool = False
    fertilities: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class Objective:
    """What to minimise. The defaults are plain CTC on the final head; docs/training.md has each term."""

    entropy_weight: float = 0.0
    spacing: float | None = None
    label_prior: float = 0.0
    consistency_weight: float = 0.0
    consistency_masking: float = 0.0
    intermediate_weight: float = 0.0
    glancing: float = 0.0
    ngram_weight: float = 0.0
    head_weight: float = 0.0
    sampled_labels: int = 0

    @property
    def views(self) -> int:
        """How many times the model sees each sentence of a batch."""
        return 2 if self.consistency_weight else 1

    def __call__(self, model: CtcTranslator, prior: LabelPrior, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, summed over the batch, and sums to log. A pair with no alignment is only counted."""
        views = self.views
        if views == 2:
            repeated = (batch.source_lengths.repeat(2), batch.targets.repeat(2, 1), batch.target_lengths.repeat(2))
            fertilities = None if batch.fertilities is None else batch.fertilities.repeat(2, 1)
            batch = Batch(two_views(batch.sources, self.consistency_masking), *repeated, batch.is_dummy, fertilities)
        source = model.encode(batch.sources, batch.source_lengths)
        frames, frames_loss = _frames(model, batch, source)
        problem = validate(
            (*frames.states.shape[:2], model.config.symbols), frames.states.device,
            batch.targets, frames.lengths, batch.target_lengths, BLANK, self.entropy_weight, self.spacing,
            prior.log_prior(self.label_prior) if self.label_prior else None,
        )  # fmt: skip
        if self.glancing and model.config.decoder_layers:
            frames = glance(model, frames, source, problem, self.glancing)
        *intermediate, final = model.decode(frames, source)
        if self.label_prior or self.consistency_weight or self.ngram_weight:
            final = Head(final.hidden, model.logits(final))
        output = sample_output(model.embedding.weight, problem, self.sampled_labels)
        head_loss = None
        if model.label_head is not None and self.head_weight:
            states = model.label_head(problem.columns[:, 1:], model.embedding)
            outcome, head_loss = _score_both_ways(final.hidden, states, output)
        else:
            with torch.set_grad_enabled(torch.is_grad_enabled() and self.ngram_weight < 1):  # else it is only logged
                outcome = _score(final, problem, output)

        def with_head(plain: Tensor) -> Tensor:
            return plain if head_loss is None else plain.lerp(head_loss, self.head_weight)

        loss = with_head(outcome.loss)
        if intermediate and self.intermediate_weight:
            mean = torch.stack([_score(head, problem, output).loss for head in intermediate]).mean()
            loss = loss.lerp(mean, self.intermediate_weight)
        if self.ngram_weight:
            score = bigram_f_score(model.logits(final), frames.live, problem.columns, batch.target_lengths)
            mismatch = (1 - score) * batch.target_lengths * outcome.aligned
            loss = loss.lerp(with_head(mismatch.sum()), self.ngram_weight)
        loss = (loss + frames_loss) / views
        if self.consistency_weight:
            loss = loss + self.consistency_weight * disagreement(model.logits(final), frames.live)
        if self.label_prior:
            prior.observe(model.logits(final), frames.live & (not batch.is_dummy))
        aligned = outcome.aligned
        sums = {
            "aligned_tokens": batch.target_lengths * aligned,
            "aligned_frames": frames.lengths * aligned,
            "unaligned": ~aligned,
            "entropy": outcome.entropy,
            "blank_frames": outcome.blank_frames,
        }
        return loss, {"loss": loss.detach()} | {name: values.sum().float() / views for name, values in sums.items()}


def _frames(model: CtcTranslator, batch: Batch, source: Encoded) -> tuple[Encoded, Tensor | float]:
    """The frames to train on, and the loss of predicting them."""
    if isinstance(model, FertilityTranslator):
        assert batch.fertilities is not None
        frames, _ = model.copy(batch.sources, batch.source_lengths, batch.fertilities)
        return frames, model.fertility_losses(source, batch.fertilities).sum()
    return model.frames(batch.sources, source)[0], 0.0


def _score(head: Head, problem: Problem, output: Output) -> Outcome:
    if head.logits is not None:
        return logit_outcome(head.logits, problem, "sum", zero_infinity=True)
    return projected_outcome(head.hidden, output.weight, output.bias, output.problem, "sum", zero_infinity=True)


def _score_both_ways(frames: Tensor, states: Tensor, output: Output) -> tuple[Outcome, Tensor]:
    """Plain CTC, and the loss with the label head's `states`, from one pass through the output layer."""
    weight, bias, problem = output
    norms = dependent.normalisers(frames, F.pad(states, (0, 0, 1, 0)), weight, bias)  # a zero state gives CTC's
    rows = F.embedding(problem.columns, weight)  # whose bias is 0
    scores = frames @ rows.mT
    outcome = column_outcome(scores - norms[..., :1], problem)
    likelihoods = dependent.log_likelihood(scores, states, rows, norms[..., 1:], problem)
    return outcome, -torch.where(outcome.aligned, likelihoods, 0).sum()
