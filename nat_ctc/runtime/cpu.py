"""The model on a CPU: one thread a batch, which is faster than all threads on each batch."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from safetensors.numpy import load

from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.runtime.stored import GRAPH, PROGRAM, SHORTLIST, Stored
from nat_ctc.text.subwords import BLANK, EOS, PAD, UNK

# The logits (B, T, N) of tokens (B, S), for symbols (B, N) if there is a shortlist; and whether the batch is alone.
Network = Callable[[np.ndarray, Any, bool], np.ndarray]
_WORTH_SHARING = 5_000_000  # parameters; below that, threads cost a lone sentence more than they save


def _network(stored: Stored, threads: int) -> Network:
    """Both files are read, so that a damaged folder is refused on every processor."""
    graph, threads = stored.read(GRAPH), threads if stored.facts["parameters"] >= _WORTH_SHARING else 1
    if PROGRAM in stored:
        from nat_ctc.runtime.avx2 import loading
        from nat_ctc.runtime.avx2.program import Program

        program = stored.read(PROGRAM)
        if loading.is_fastest() and (kernels := loading.load_kernels()):
            del graph
            return Program(kernels, program, stored.facts["config"]["symbols"], threads)
    from nat_ctc.runtime.onnx import Graph

    return Graph(graph, threads)


class CpuEngine:
    """See `nat_ctc.runtime.engine.Engine`."""

    batch_tokens = 512

    def __init__(self, stored: Stored, threads: int) -> None:
        self.workers, self._network, config = threads, _network(stored, threads), stored.facts["config"]
        self._blank_penalty, self._all = config["blank_penalty"], np.arange(config["symbols"], dtype=np.int32)
        self._shortlist = Shortlist(**load(stored.read(SHORTLIST))) if SHORTLIST in stored else None

    def best_paths(self, tokens: np.ndarray, alone: bool) -> np.ndarray:
        if self._shortlist is None:
            logits = self._network(tokens, None, alone)
            logits[..., [PAD, EOS]] = -np.inf
        else:
            symbols, _ = self._shortlist(tokens)
            logits = self._network(tokens, symbols, alone)
        logits[..., BLANK] -= self._blank_penalty
        best = logits.argmax(2)
        if self._shortlist is None:
            return best
        return symbols.take(best) if len(tokens) == 1 else np.take_along_axis(symbols, best, 1)

    def logits(
        self, tokens: np.ndarray, everything: bool, alone: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self._shortlist is None:
            yield from ((self._all, row) for row in self._network(tokens, None, alone))
        elif everything:
            for row in tokens:
                symbols = np.delete(self._all, np.s_[BLANK + 1 : UNK])
                yield symbols, self._network(row[None], symbols[None], alone)[0]
        else:
            symbols, sizes = self._shortlist(tokens)
            logits = self._network(tokens, symbols, alone)
            yield from ((symbols[b, :size], logits[b, :, :size]) for b, size in enumerate(sizes))
