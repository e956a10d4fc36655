"""The model in ONNX Runtime: one thread a batch, which is faster than all threads on each batch."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import onnxruntime
from safetensors.numpy import load

from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.runtime.stored import GRAPH, SHORTLIST, Stored
from nat_ctc.text.subwords import BLANK, EOS, PAD, UNK

_WORTH_SHARING = 5_000_000  # parameters; below that, threads cost a lone sentence more than they save


class CpuEngine:
    """See `nat_ctc.runtime.engine.Engine`."""

    batch_tokens = 512

    def __init__(self, stored: Stored, threads: int) -> None:
        self.workers, self._graph, config = threads, stored.read(GRAPH), stored.facts["config"]
        self._is_large = stored.facts["parameters"] >= _WORTH_SHARING
        self._blank_penalty, self._all = config["blank_penalty"], np.arange(config["symbols"], dtype=np.int32)
        self._shortlist = Shortlist(**load(stored.read(SHORTLIST))) if SHORTLIST in stored else None

    def _open(self, threads: int, plan_memory: bool) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = plan_memory  # it keeps a plan for every shape
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # The graph is exported in its best form; the higher levels would fuse layer norms into slower ones.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        return onnxruntime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        return self._open(1, plan_memory=False)

    @cached_property
    def _lone_session(self) -> onnxruntime.InferenceSession:
        return self._open(self.workers if self._is_large else 1, plan_memory=not self._is_large)

    def best_paths(self, tokens: np.ndarray, alone: bool) -> np.ndarray:
        session = self._lone_session if alone and (self._is_large or len(tokens) == 1) else self._session
        if self._shortlist is None:
            [logits] = session.run(None, {"tokens": tokens})
            logits[..., [PAD, EOS]] = -np.inf
        else:
            symbols, _ = self._shortlist(tokens)
            [logits] = session.run(None, {"tokens": tokens, "symbols": symbols})
        logits[..., BLANK] -= self._blank_penalty
        best = logits.argmax(2)
        if self._shortlist is None:
            return best
        return symbols.take(best) if len(tokens) == 1 else np.take_along_axis(symbols, best, 1)

    def logits(self, tokens: np.ndarray, everything: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self._shortlist is None:
            yield from ((self._all, row) for row in self._session.run(None, {"tokens": tokens})[0])
        elif everything:
            for row in tokens:
                symbols = np.delete(self._all, np.s_[BLANK + 1 : UNK])
                yield symbols, self._session.run(None, {"tokens": row[None], "symbols": symbols[None]})[0][0]
        else:
            symbols, sizes = self._shortlist(tokens)
            [logits] = self._session.run(None, {"tokens": tokens, "symbols": symbols})
            yield from ((symbols[b, :size], logits[b, :, :size]) for b, size in enumerate(sizes))
