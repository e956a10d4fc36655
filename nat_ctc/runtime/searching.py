"""Beam search and scores in the runtime. Plain greedy decoding never imports this, and so not Numba."""

from itertools import batched

import numpy as np

from nat_ctc.runtime.engine import Engine
from nat_ctc.search.automaton import ANYTHING
from nat_ctc.search.ranking import Frames, Search
from nat_ctc.search.selection import log_normalisers, select
from nat_ctc.text.subwords import UNK
from nat_ctc.text.translations import Translation


def _frames(symbols: np.ndarray, logits: np.ndarray, tokens: int) -> Frames:
    logits, upsampling = np.ascontiguousarray(logits), len(logits) // tokens
    origins = np.maximum(np.arange(len(logits)) // upsampling - 1, 0)
    return Frames(symbols.astype(np.int64), logits, log_normalisers(logits), origins)


def _candidates(frames: Frames, choices: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's blank and its best other symbols, and their log probabilities."""
    first = int(np.searchsorted(frames.symbols, UNK))
    columns = np.zeros((len(frames.logits), min(choices, len(frames.symbols) - first) + 1), np.int64)
    select(frames.logits, first, columns)
    return frames.symbols[columns], frames.logits[np.arange(len(columns))[:, None], columns] - frames.norms[:, None]


def search_batch(
    search: Search, engine: Engine, head: np.ndarray, blank_penalty: float, alone: bool, tokens: np.ndarray
) -> list[list[Translation]]:
    """Each sentence's translations, best first."""
    has_graph, found = search.fusion is not None and search.fusion.graph is not ANYTHING, []
    sentences = (_frames(*each, tokens.shape[1]) for each in engine.logits(tokens, everything=has_graph, alone=alone))
    # A graph needs the logits of the whole vocabulary, so hold those of only one sentence at a time.
    for views in batched(sentences, 1 if has_graph else len(tokens), strict=True):
        pools = search.propose([_candidates(view, search.choices(head)) for view in views], blank_penalty, head)
        found += [search.rank(pool, [view], [head]) for pool, view in zip(pools, views, strict=True)]
    return found
