"""The model in torch on a GPU: half precision, and one CUDA graph for each shape of batch."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nat_ctc.models.translator import Head
from nat_ctc.runtime.stored import Stored
from nat_ctc.runtime.torch_model import checked_device, load_model
from nat_ctc.search import head as label_head
from nat_ctc.text.subwords import BLANK, PAD, UNK

_WARM_UP_RUNS = 2  # cuBLAS picks its kernels on the first, which a graph must not capture
_capture_lock = threading.Lock()  # torch allows one capture at a time in a process


class TorchEngine:
    """See `nat_ctc.runtime.engine.Engine`. On a CPU, as in tests, it is fp32 and has no graphs."""

    batch_tokens = 4096

    def __init__(self, stored: Stored, device: str, threads: int = 1, head: np.ndarray = label_head.NO_HEAD) -> None:
        self._head = head
        self.workers = min(threads, 2)  # one can split text while the other waits for the device
        model, self._device = load_model(stored), checked_device(device)
        if self._device.type == "cuda":
            if self._device.index is None:  # each thread has its own current device, so fix it now
                self._device = torch.device("cuda", torch.cuda.current_device())
            # torch's default stream for captures belongs to the device that captured first.
            self._stream = torch.cuda.Stream(self._device)
        self._model = model.to(self._device, torch.half if self._device.type == "cuda" else torch.float)
        self._graphs: dict[tuple[int, int], tuple[Any, Tensor, Tensor, Tensor]] = {}
        self._lock = threading.Lock()  # the graphs share their memory

    def _logits(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        return self._model.logits(Head(self._model(tokens, lengths)[0].states))

    def _best_paths(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        logits = self._logits(tokens, lengths)
        logits[..., BLANK] -= self._model.config.blank_penalty
        logits[..., BLANK + 1 : UNK] = -torch.inf
        if not len(self._head):
            return logits.argmax(2)
        # Each frame's candidates for the head, (B, T, 2, CHOICES + 1): their symbols, then their logits.
        scores, labels = logits[..., UNK:].topk(label_head.CHOICES)
        scores = torch.cat([logits[..., :1], scores], 2)
        return torch.stack([F.pad(labels + UNK, (1, 0), value=BLANK).float(), scores.float()], 2)

    def _capture(self, shape: tuple[int, int]) -> tuple[Any, Tensor, Tensor, Tensor]:
        tokens, lengths = torch.full(shape, PAD, device=self._device), torch.ones(shape[0], device=self._device).long()
        graph, pool = torch.cuda.CUDAGraph(), next((other.pool() for other, *_ in self._graphs.values()), None)
        with _capture_lock:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                for _ in range(_WARM_UP_RUNS):
                    self._best_paths(tokens, lengths)
            torch.cuda.current_stream().wait_stream(self._stream)
            with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
                paths = self._best_paths(tokens, lengths)
        return graph, tokens, lengths, paths

    def _inputs(self, tokens: np.ndarray) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(tokens).to(self._device), torch.full(
            (len(tokens),), tokens.shape[1], device=self._device
        )

    def best_paths(self, tokens: np.ndarray, alone: bool) -> np.ndarray:
        found = self._run(tokens)
        if not len(self._head):
            return found
        return label_head.best_paths(found[:, :, 0].astype(np.int64), found[:, :, 1], self._head)

    @torch.inference_mode()
    def _run(self, tokens: np.ndarray) -> np.ndarray:
        if self._device.type != "cuda":
            return self._best_paths(*self._inputs(tokens)).numpy()
        # Few shapes, so few graphs. The rows and columns past the batch hold an earlier one, which is masked.
        batch, length = tokens.shape
        shape = 1 << (batch - 1).bit_length(), -(-length // 8) * 8
        with self._lock, torch.cuda.device(self._device):
            if shape not in self._graphs:
                self._graphs[shape] = self._capture(shape)
            graph, inputs, lengths, paths = self._graphs[shape]
            inputs[:batch, :length] = torch.from_numpy(tokens)
            lengths.fill_(length)
            graph.replay()
            return paths[:batch, : length * self._model.config.upsampling].cpu().numpy()

    def logits(
        self, tokens: np.ndarray, everything: bool, alone: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        with self._lock, torch.inference_mode():
            logits = self._logits(*self._inputs(tokens))
        symbols = np.arange(logits.shape[2], dtype=np.int32)
        return ((symbols, row.float().cpu().numpy()) for row in logits)
