"""Propose translations from a sentence's frames, then rank them by their exact probability. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from nat_ctc.ctc.recursion import ALL_PATHS, sentence_lattice
from nat_ctc.jit.cache import compiled
from nat_ctc.search.automaton import ANYTHING
from nat_ctc.search.greedy import Hypothesis, best_path, collapse
from nat_ctc.search.head import CHOICES, NO_HEAD, best_paths
from nat_ctc.search.head_scores import align_with_head
from nat_ctc.search.prefixes import Fusion, prefix_beam_search
from nat_ctc.text.translations import Translation

_CHOICES_WITH_LM, _CHOICES_WITH_GRAPH = 8, 128


class Frames(NamedTuple):
    """One model's output for one sentence, restricted to the sorted `symbols` (C,). The first of them is the blank."""

    symbols: np.ndarray
    logits: np.ndarray  # (T, C)
    norms: np.ndarray  # (T,), each frame's log normaliser over the whole vocabulary
    origins: np.ndarray  # (T,), the position of each frame's source token


@compiled
def _align(frames: Frames, flat: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Score hypotheses that are concatenated in `flat`; hypothesis n ends at `ends[n]`.

    Returns each one's log probability. Also, for each token, its log probability in its likeliest frame, and that
    frame's source position.
    """
    symbols, logits, norms, origins = frames
    totals, confidences, sources = np.empty(len(ends)), np.empty(len(flat)), np.empty(len(flat), np.int64)
    summary, no_prior, start = np.empty(3), np.empty(0), 0
    for n, end in enumerate(ends):
        columns, posteriors = np.zeros(end - start + 1, np.int64), np.empty((len(logits), end - start + 1), np.float32)
        columns[1:] = np.searchsorted(symbols, flat[start:end])
        sentence_lattice(
            logits, False, columns, len(logits), end - start, 0, no_prior, 0.0, ALL_PATHS, summary, posteriors
        )
        totals[n] = summary[0] - norms.astype(np.float64).sum()
        for u in range(1, len(columns)):
            t = posteriors[:, u].argmax()
            confidences[start + u - 1] = logits[t, columns[u]] - norms[t] if posteriors[t, u] else -np.inf
            sources[start + u - 1] = origins[t]
        start = end
    return totals, confidences, sources


@dataclass(frozen=True, kw_only=True)
class Search:
    """A score is `(the models' mean log probability + the fusion's score) / (tokens + 1) ** length_penalty`."""

    beam: int = 1
    nbest: int = 1
    length_penalty: float = 1.0
    fusion: Fusion | None = None

    def choices(self, head: np.ndarray = NO_HEAD) -> int:
        """How many symbols of each frame to try. A label head, language model or graph may prefer a low-ranked one."""
        if self.fusion is not None:
            return max(self.beam, _CHOICES_WITH_LM if self.fusion.graph is ANYTHING else _CHOICES_WITH_GRAPH)
        if not len(head):
            return self.beam
        return CHOICES if self.beam == 1 else max(self.beam, _CHOICES_WITH_LM)

    def propose(
        self, sentences: Sequence[tuple[np.ndarray, np.ndarray]], blank_penalty: float, head: np.ndarray = NO_HEAD
    ) -> list[list[Hypothesis]]:
        """Search each sentence's candidates: symbols and log probabilities, both (T, K + 1), with one T for all.

        It overwrites the log probabilities. With fusion, the length bonus replaces the blank penalty.
        """
        if self.fusion is not None or self.beam > 1:
            penalty = blank_penalty if self.fusion is None else 0.0
            return [list(prefix_beam_search(*each, self.beam, self.fusion, penalty, head)) for each in sentences]
        for _, log_probs in sentences:
            log_probs[:, 0] -= blank_penalty
        if not len(head):
            return [[best_path(*each)] for each in sentences]
        symbols, log_probs = map(np.stack, zip(*sentences, strict=True))
        return [[collapse(path)] for path in best_paths(symbols, log_probs, head).tolist()]

    def rank(
        self, pool: Sequence[Hypothesis], views: Sequence[Frames], heads: Sequence[np.ndarray]
    ) -> list[Translation]:
        """The `nbest` best hypotheses of `pool`, given one view and one head for each model.

        A view must include every symbol in the pool. With a label head, it must include all symbols of the softmax.
        """
        sizes = np.array([len(hypothesis) for hypothesis in pool])
        flat, ends = np.array([symbol for hypothesis in pool for symbol in hypothesis], np.int64), sizes.cumsum()
        aligned = (
            align_with_head(view.symbols, view.logits, view.origins, head, pool)
            if len(head)
            else _align(view, flat, ends)
            for view, head in zip(views, heads, strict=True)
        )
        totals, confidences, sources = zip(*aligned, strict=True)
        scores, confidence = reduce(np.add, totals) / len(views), reduce(np.add, confidences) / len(views)
        if self.fusion is not None:
            scores += [self.fusion.score(hypothesis) for hypothesis in pool]
        scores /= (sizes + 1) ** self.length_penalty
        translations = []
        for n in np.argsort(-scores, kind="stable")[: self.nbest]:
            span = slice(ends[n] - sizes[n], ends[n])
            translations.append(
                Translation(pool[n], float(scores[n]), confidence[span].tolist(), sources[0][span].tolist())
            )
        return translations
