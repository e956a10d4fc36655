"""Decode with one CTC model or several: each proposes translations, and all score every proposal exactly.

Averaging frame posteriors would not do for an ensemble: two models that agree on a translation
put its tokens in different frames.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from nat_ctc.models.head import LabelHead
from nat_ctc.models.translator import CtcTranslator, Head
from nat_ctc.search.candidates import find_candidates
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.head import NO_HEAD, tables_of
from nat_ctc.search.ranking import Frames, Search
from nat_ctc.text.subwords import BLANK, UNK
from nat_ctc.text.translations import Translation


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """The models run on their device, and the search on the CPU."""

    models: Sequence[CtcTranslator]
    search: Search = field(default_factory=Search)
    temperature: float = 1.0
    with_heads: bool = True
    _tables: dict[CtcTranslator, tuple[list[float], np.ndarray]] = field(default_factory=dict, init=False)

    def _head_tables(self, model: CtcTranslator) -> np.ndarray:
        """The tables of the model's label head, or NO_HEAD. They are cached until training changes the weights."""
        if model.label_head is None or not self.with_heads:
            return NO_HEAD
        if type(model.label_head) is not LabelHead:
            raise ValueError("Decoding supports only the stock LabelHead. Override the model's decoder_for method.")
        weights = model.embedding.weight, model.label_head.inputs.weight, model.label_head.output.weight
        fingerprint = [weight.sum(dtype=torch.float64).item() for weight in weights]
        if model not in self._tables or self._tables[model][0] != fingerprint:
            embedding, inputs, output = (weight.float().numpy(force=True) for weight in weights)
            self._tables[model] = fingerprint, tables_of(embedding, inputs, output / self.temperature)
        return self._tables[model][1]

    @torch.inference_mode()
    def __call__(self, tokens: Tensor, lengths: Tensor, forced: Sequence[Hypothesis | None]) -> list[list[Translation]]:
        """Each source's translations, best first. Where `forced[b]` is not None, only that hypothesis is scored."""
        # A pool is an ordered set of one sentence's hypotheses, from all models.
        pools: list[dict[Hypothesis, None]] = [{} if given is None else {given: None} for given in forced]
        passes, heads = [], list(map(self._head_tables, self.models))
        for model, head in zip(self.models, heads, strict=True):
            frames, origins = model(tokens, lengths)
            states, frame_counts = frames.states / self.temperature, frames.lengths.tolist()
            candidates = find_candidates(states, model.embedding.weight, UNK, self.search.choices(head))
            symbols, log_probs, norms = (field.cpu().numpy() for field in candidates)
            passes.append((model, states, frame_counts, norms, origins.cpu().numpy()))
            for b, size in enumerate(frame_counts):
                if forced[b] is None:
                    sentence = symbols[b, :size], log_probs[b, :size]
                    [hypotheses] = self.search.propose([sentence], model.config.blank_penalty, head)
                    pools[b].update(dict.fromkeys(hypotheses))
        # Plain CTC scoring needs only the logits of the symbols in a pool. Short rows repeat their last symbol.
        used = [sorted({BLANK}.union(*pool)) for pool in pools]
        width = max(map(len, used))
        columns = np.array([row + row[-1:] * (width - len(row)) for row in used])
        views = [
            _sentence_frames(*each, None if len(head) else columns) for each, head in zip(passes, heads, strict=True)
        ]
        return [self.search.rank(list(pool), view, heads) for pool, *view in zip(pools, *views, strict=True)]


def _sentence_frames(
    model: CtcTranslator,
    states: Tensor,
    sizes: list[int],
    norms: np.ndarray,
    origins: np.ndarray,
    columns: np.ndarray | None,
) -> Iterator[Frames]:
    """Yield each sentence's `Frames`, with the logits of its `columns`.

    A label head needs all symbols, so `columns` is None then, and the logits are computed one sentence at a time.
    """
    if columns is not None:
        logits = model.column_scores(states, torch.from_numpy(columns).to(states.device)).float().cpu().numpy()
    for b, size in enumerate(sizes):
        if columns is None:
            symbols = np.arange(model.config.symbols)
            sentence_logits = model.logits(Head(states[b, :size])).float().cpu().numpy()
        else:
            symbols, sentence_logits = columns[b], logits[b, :size]
        yield Frames(symbols, sentence_logits, norms[b, :size], origins[b, :size].copy())
