"""The model on a CPU: one thread a batch, which is faster than all threads on each batch."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from safetensors.numpy import load

from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.runtime.stored import GRAPH, PROGRAM, SHORTLIST, WEIGHTS, WHOLE_PROGRAM, Stored
from nat_ctc.search.head import NO_HEAD, best_labels, best_paths
from nat_ctc.text.subwords import BLANK, EOS, PAD, UNK

# The logits (B, T, N) of tokens (B, S), for symbols (B, N) if there is a shortlist; and whether the batch is alone.
Network = Callable[[np.ndarray, Any, bool], np.ndarray]
_WORTH_SHARING = 5_000_000  # parameters; below that, threads cost a lone sentence more than they save


def _kernels(for_network: bool) -> Any:
    """Our compiled kernels, where they are the best choice. The slim install lacks their compiler."""
    if find_spec("numba") is None:
        return None
    from nat_ctc.runtime.kernels import loading

    return loading.load_kernels() if (loading.is_fastest if for_network else loading.can_run)() else None


def _network(stored: Stored, threads: int) -> Network:
    """Both engines' files are read, so that a damaged folder is refused on every processor."""
    graph, threads = stored.read(GRAPH), threads if stored.manifest["parameters"] >= _WORTH_SHARING else 1
    weights = stored.read(WEIGHTS) if stored.manifest["format"] > 1 else None
    for program in [stored.read(name) for name in (PROGRAM, WHOLE_PROGRAM) if name in stored]:
        if kernels := _kernels(for_network=True):
            from nat_ctc.runtime.kernels.program import Program

            return Program(kernels, program, weights, stored.manifest["config"]["symbols"], threads)
    from nat_ctc.runtime.onnx import Graph

    return Graph(graph, weights, threads)


def _shortlist(stored: Stored) -> Callable[[np.ndarray], tuple[np.ndarray, list[int]]]:
    shortlist, symbols = Shortlist(**load(stored.read(SHORTLIST))), stored.manifest["config"]["symbols"]
    common, likely = shortlist
    if not len(common) == len(likely) == symbols or likely.min(initial=0) < 0 or likely.max(initial=0) >= symbols:
        raise ValueError(f"{stored.folder} has the shortlist of another model. Export it again.")
    if (PROGRAM in stored or WHOLE_PROGRAM in stored) and (kernels := _kernels(for_network=True)):
        from nat_ctc.runtime.kernels.decoding import CompiledShortlist

        return CompiledShortlist(kernels, shortlist)
    return shortlist.__call__


def _greedy_paths(logits: np.ndarray, symbols: np.ndarray, tables: np.ndarray, blank_penalty: float) -> np.ndarray:
    logits[..., BLANK] -= blank_penalty
    if len(tables):
        return best_paths(*best_labels(logits, symbols), tables)
    best = logits.argmax(2)
    return symbols.take(best) if len(logits) == 1 else np.take_along_axis(symbols, best, 1)


def _greedy_decoder(stored: Stored, tables: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From logits and their symbols to paths, with the label head's `tables` if there are any."""
    config = stored.manifest["config"]
    if len(tables) and tables.shape[1] != config["symbols"]:
        raise ValueError(f"{stored.folder} has the weights of another model. Export it again.")
    if len(tables) and SHORTLIST in stored and tables.shape[2] % 8 == 0 and (kernels := _kernels(for_network=False)):
        from nat_ctc.runtime.kernels.decoding import head_paths

        return partial(head_paths, kernels, tables=tables, blank_penalty=config["blank_penalty"])
    return partial(_greedy_paths, tables=tables, blank_penalty=config["blank_penalty"])


class CpuEngine:
    """See `nat_ctc.runtime.engine.Engine`."""

    batch_tokens = 512

    def __init__(self, stored: Stored, threads: int, head: np.ndarray = NO_HEAD) -> None:
        self.workers, self._network = threads, _network(stored, threads)
        self._all = np.arange(stored.manifest["config"]["symbols"], dtype=np.int32)
        self._shortlist = _shortlist(stored) if SHORTLIST in stored else None
        self._decode = _greedy_decoder(stored, head)

    def best_paths(self, tokens: np.ndarray, alone: bool) -> np.ndarray:
        if self._shortlist is None:
            symbols, logits = self._all[None].repeat(len(tokens), 0), self._network(tokens, None, alone)
            logits[..., [PAD, EOS]] = -np.inf
        else:
            symbols, _ = self._shortlist(tokens)
            logits = self._network(tokens, symbols, alone)
        return self._decode(logits, symbols)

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
