"""The model in ONNX Runtime."""

import ctypes
import os
from functools import cached_property
from weakref import WeakSet

import numpy as np

# By default, ONNX Runtime stores a device id and sends events to Microsoft. It reads this when it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from nat_ctc.runtime.stored import WEIGHTS

onnxruntime.disable_telemetry_events()  # for a program that had imported it already
_graphs: WeakSet[Graph] = WeakSet()


def _abandon_threads() -> None:
    """A forked child lacks the threads of its parent's sessions, and would wait for them for ever when it frees one."""
    for graph in _graphs:
        if (session := vars(graph).pop("_lone_session", None)) is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_threads)


class Graph:
    """A `nat_ctc.runtime.cpu.Network`, which gives a batch that is alone so many `threads`.

    Its matrices are in the `weights` file or, without one, in the `graph` itself.
    """

    def __init__(self, graph: bytes, weights: bytes | None, threads: int) -> None:
        self._graph, self._weights, self._threads = graph, weights, threads
        _graphs.add(self)

    def _open(self, threads: int, plan_memory: bool) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        if self._weights is not None:
            options.add_external_initializers_from_files_in_memory([WEIGHTS], [self._weights], [len(self._weights)])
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
        return self._open(self._threads, plan_memory=self._threads == 1)

    def __call__(self, tokens: np.ndarray, symbols: np.ndarray | None, alone: bool) -> np.ndarray:
        session = self._lone_session if alone and (self._threads > 1 or len(tokens) == 1) else self._session
        return session.run(None, {"tokens": tokens} if symbols is None else {"tokens": tokens, "symbols": symbols})[0]
