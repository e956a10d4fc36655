"""The model in ONNX Runtime."""

import os
from functools import cached_property

import numpy as np

# By default, ONNX Runtime stores a device id and sends events to Microsoft. It reads this when it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()  # for a program that had imported it already


class Graph:
    """A `nat_ctc.runtime.cpu.Network`, which gives a batch that is alone so many `threads`."""

    def __init__(self, graph: bytes, threads: int) -> None:
        self._graph, self._threads = graph, threads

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
        return self._open(self._threads, plan_memory=self._threads == 1)

    def __call__(self, tokens: np.ndarray, symbols: np.ndarray | None, alone: bool) -> np.ndarray:
        session = self._lone_session if alone and (self._threads > 1 or len(tokens) == 1) else self._session
        return session.run(None, {"tokens": tokens} if symbols is None else {"tokens": tokens, "symbols": symbols})[0]
