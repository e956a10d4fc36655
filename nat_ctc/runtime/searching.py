"""Beam search and scores in the runtime. Plain greedy decoding never imports this, and so not Numba."""

import numpy as np

from nat_ctc.runtime.engine import Engine
from nat_ctc.search.automaton import ANYTHING
from nat_ctc.search.ranking import Frames, Search
from nat_ctc.search.selection import log_normalisers, select
from nat_ctc.text.subwords import UNK
from nat_ctc.text.translations import Translation


def search_frames(search: Search, frames: Frames, blank_penalty: float, head: np.ndarray) -> list[tuple[int, ...]]:
    """The proposals for one sentence."""
    first = int(np.searchsorted(frames.symbols, UNK))
    columns = np.zeros((len(frames.logits), min(search.choices(head), len(frames.symbols) - first) + 1), np.int64)
    select(frames.logits, first, columns)
    log_probs = frames.logits[np.arange(len(columns))[:, None], columns] - frames.norms[:, None]
    return search.propose(frames.symbols[columns], log_probs, blank_penalty, head)


def search_batch(
    search: Search, engine: Engine, head: np.ndarray, blank_penalty: float, alone: bool, tokens: np.ndarray
) -> list[list[Translation]]:
    """Each sentence's translations, best first."""
    has_graph, found = search.fusion is not None and search.fusion.graph is not ANYTHING, []
    for symbols, logits in engine.logits(tokens, everything=has_graph, alone=alone):
        logits, upsampling = np.ascontiguousarray(logits), len(logits) // tokens.shape[1]
        origins = (np.arange(len(logits)) // upsampling - 1).clip(min=0)
        frames = Frames(symbols.astype(np.int64), logits, log_normalisers(logits), origins)
        found.append(search.rank(search_frames(search, frames, blank_penalty, head), [frames], [head]))
    return found
