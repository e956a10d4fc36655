"""Decode with one model or several: each proposes translations, and all score every proposal exactly.

Averaging frame posteriors would not do for an ensemble: two models that agree on a translation
put its tokens in different frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nat_ctc.ctc import operators
from nat_ctc.models.layers import Encoded
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.search.candidates import find_candidates
from nat_ctc.search.prefixes import Hypothesis, best_path, prefix_beam_search
from nat_ctc.text.subwords import BLANK, UNK


class Translation(NamedTuple):
    """For each token, its log probability in its likeliest frame, and that frame's source position."""

    tokens: Hypothesis
    score: float
    confidences: np.ndarray
    sources: np.ndarray


def _align(model: CtcTranslator, frames: Encoded, norms: Tensor, columns: Tensor, lengths: Tensor) -> list[np.ndarray]:
    """For (B, N, U + 1) hypotheses: log probabilities (B, N), confidences and sources (B, N, U)."""
    batch, count, width = columns.shape
    scores = model.column_scores(frames.states, columns.flatten(1)).float() - norms[..., None]
    scores = scores.unflatten(2, (count, width)).transpose(1, 2).flatten(0, 1).contiguous()
    summary, flow = operators.lattice(
        scores, True, columns.flatten(0, 1), frames.lengths.repeat_interleave(count), lengths.flatten(),
        None, None, 0.0, operators.ALL_PATHS,
    )  # fmt: skip
    posterior, likeliest = flow.max(1)
    confidences = scores.gather(1, likeliest[:, None])[:, 0].masked_fill(posterior == 0, -torch.inf)
    results = summary[:, 0], confidences[:, 1:], likeliest[:, 1:] // model.config.upsampling
    return [result.unflatten(0, (batch, count)).cpu().numpy() for result in results]


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """A score is the models' mean `log p(tokens | source)` over `(len(tokens) + 1) ** length_penalty`."""

    models: Sequence[CtcTranslator]
    beam: int = 1
    nbest: int = 1
    length_penalty: float = 1.0
    temperature: float = 1.0

    @torch.no_grad()
    def __call__(self, tokens: Tensor, lengths: Tensor, forced: Sequence[Hypothesis | None]) -> list[list[Translation]]:
        """Each source's translations, best first; where one is `forced`, only that one."""
        pools: list[dict[Hypothesis, None]] = [{} if given is None else {given: None} for given in forced]
        passes = []
        for model in self.models:
            states, frame_lengths = model(tokens, lengths)
            frames = Encoded(states / self.temperature, frame_lengths)
            found = find_candidates(frames, model.embedding.weight, UNK, self.beam)
            passes.append((model, frames, found.norms))
            symbols, log_probs = found.symbols.cpu().numpy(), found.log_probs.cpu().numpy()
            log_probs[..., 0] -= model.config.blank_penalty
            for b, length in enumerate(frame_lengths.tolist()):
                if forced[b] is None:
                    pools[b].update(dict.fromkeys(self._propose(symbols[b, :length], log_probs[b, :length])))
        longest = max(len(hypothesis) for pool in pools for hypothesis in pool)
        columns = np.full((len(pools), max(map(len, pools)), longest + 1), BLANK)
        for b, pool in enumerate(pools):
            for n, hypothesis in enumerate(pool):
                columns[b, n, 1 : len(hypothesis) + 1] = hypothesis
        sizes = (columns != BLANK).sum(2)
        on_device = [torch.from_numpy(array).to(tokens.device) for array in (columns, sizes)]
        likelihoods, confidences, sources = zip(*(_align(*each, *on_device) for each in passes), strict=True)
        scores = (np.mean(likelihoods, 0) / (sizes + 1) ** self.length_penalty).tolist()
        confidence = np.mean(confidences, 0)

        def ranked(b: int) -> list[Translation]:
            best = sorted(enumerate(pools[b]), key=lambda entry: -scores[b][entry[0]])[: self.nbest]
            return [
                Translation(y, scores[b][n], confidence[b, n, : len(y)], sources[0][b, n, : len(y)]) for n, y in best
            ]

        return [ranked(b) for b in range(len(pools))]

    def _propose(self, symbols: np.ndarray, log_probs: np.ndarray) -> list[Hypothesis]:
        if self.beam == 1:
            return [best_path(symbols, log_probs)]
        return list(prefix_beam_search(symbols, log_probs, self.beam))
