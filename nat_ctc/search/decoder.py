"""Decode with one CTC model or several: each proposes translations, and all score every proposal exactly.

Averaging frame posteriors would not do for an ensemble: two models that agree on a translation
put its tokens in different frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from nat_ctc.models.translator import CtcTranslator
from nat_ctc.search.candidates import find_candidates
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.ranking import Frames, Search
from nat_ctc.text.subwords import BLANK, UNK
from nat_ctc.text.translations import Translation


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """The models run on their device, and the search on the CPU."""

    models: Sequence[CtcTranslator]
    search: Search = field(default_factory=Search)
    temperature: float = 1.0

    @torch.inference_mode()
    def __call__(self, tokens: Tensor, lengths: Tensor, forced: Sequence[Hypothesis | None]) -> list[list[Translation]]:
        """Each source's translations, best first; where one is `forced`, only that one."""
        pools: list[dict[Hypothesis, None]] = [{} if given is None else {given: None} for given in forced]
        passes = []
        for model in self.models:
            frames, origins = model(tokens, lengths)
            states, sizes = frames.states / self.temperature, frames.lengths.tolist()
            found = find_candidates(states, model.embedding.weight, UNK, self.search.choices)
            symbols, log_probs, norms = (field.cpu().numpy() for field in found)
            passes.append((model, states, sizes, norms, origins.cpu().numpy()))
            for b, size in enumerate(sizes):
                if forced[b] is None:
                    proposals = self.search.propose(symbols[b, :size], log_probs[b, :size], model.config.blank_penalty)
                    pools[b].update(dict.fromkeys(proposals))
        used = [sorted({BLANK}.union(*pool)) for pool in pools]
        width = max(map(len, used))
        columns = np.array([row + row[-1:] * (width - len(row)) for row in used])
        views: list[list[Frames]] = [[] for _ in pools]
        for model, states, sizes, norms, origins in passes:
            logits = model.column_scores(states, torch.from_numpy(columns).to(tokens.device)).float().cpu().numpy()
            for b, size in enumerate(sizes):
                views[b].append(Frames(columns[b], logits[b, :size], norms[b, :size], origins[b, :size].copy()))
        return [self.search.rank(list(pool), view) for pool, view in zip(pools, views, strict=True)]
