"""Decode the fertility model (Gu et al., 2018): one translation for each of several fertility sequences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nat_ctc.models import fertility
from nat_ctc.models.fertility import FertilityTranslator
from nat_ctc.models.layers import Encoded
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.ranking import Search
from nat_ctc.text.subwords import UNK
from nat_ctc.text.translations import Translation

_FRAMES_AT_ONCE = 4096


def _select_rows(source: Encoded, rows: Tensor) -> Encoded:
    return Encoded(source.states[rows], source.lengths[rows])


@dataclass(frozen=True, kw_only=True)
class FertilityDecoder:
    """Has the interface of `nat_ctc.search.decoder.Decoder`, except that only the empty translation can be forced.

    This is noisy parallel decoding with `search.beam` fertility sequences. The first follows the model's fertility
    rule, and the others are sampled. The models of an ensemble share the fertilities, so their frames line up.
    """

    models: Sequence[FertilityTranslator]
    search: Search

    @torch.no_grad()
    def __call__(self, tokens: Tensor, lengths: Tensor, forced: Sequence[Hypothesis | None]) -> list[list[Translation]]:
        sources = [model.encode(tokens, lengths) for model in self.models]
        log_probs = torch.stack([m.fertility_log_probs(s) for m, s in zip(self.models, sources, strict=True)])
        log_probs, live = log_probs.mean(0).log_softmax(2), sources[0].live
        # The noise depends only on the sample and the position, so not on the batch.
        noise = np.random.default_rng(0).random((tokens.shape[1], self.search.beam - 1), np.float32).T
        sampled = [fertility.sample(log_probs, live, row) for row in torch.from_numpy(noise).to(tokens.device)[:, None]]
        # Row n * B + b holds the nth fertility sequence of sentence b.
        fertilities = torch.cat([fertility.choose(log_probs, live, self.models[0].rule), *sampled])
        fertility_scores = log_probs.repeat(self.search.beam, 1, 1).gather(
            2, fertilities.clamp(max=fertility.CLASSES - 1)[..., None]
        )
        fertility_scores = (fertility_scores[..., 0] * live.repeat(self.search.beam, 1)).sum(1)
        pools: list[dict[Hypothesis, Translation]] = [{} for _ in forced]
        for part in torch.arange(len(fertilities), device=tokens.device).split(
            max(_FRAMES_AT_ONCE // tokens.shape[1], 1)
        ):
            rows = part % len(tokens)
            found = self._translate(
                tokens[rows], [_select_rows(s, rows) for s in sources], fertilities[part], fertility_scores[part]
            )
            for b, translation in zip(rows.tolist(), found, strict=True):
                earlier = pools[b].get(tuple(translation.tokens), translation)
                pools[b][tuple(translation.tokens)] = max(earlier, translation, key=lambda option: option.score)
        ranked = [sorted(pool.values(), key=lambda option: -option.score)[: self.search.nbest] for pool in pools]
        return [
            best if given is None else [Translation((), 0.0, (), ())]
            for best, given in zip(ranked, forced, strict=True)
        ]

    def _translate(
        self, tokens: Tensor, sources: list[Encoded], fertilities: Tensor, fertility_scores: Tensor
    ) -> list[Translation]:
        log_probs: Tensor | float = 0.0
        for model, source in zip(self.models, sources, strict=True):
            frames, origins = model.copy(tokens, source.lengths, fertilities)
            log_probs = log_probs + model.logits(model.decode(frames, source)[-1]).float().log_softmax(2)
        confidences, symbols = torch.as_tensor(log_probs)[..., UNK:].max(2)
        confidences = confidences / len(self.models) * frames.live
        scores = (confidences.sum(1) + fertility_scores) / (frames.lengths + 1) ** self.search.length_penalty
        fields = frames.lengths, symbols + UNK, scores, confidences, (origins - 1).clamp(min=0)
        return [
            Translation(row[:size], score, confidence[:size], positions[:size])
            for size, row, score, confidence, positions in zip(*(field.tolist() for field in fields), strict=True)
        ]
