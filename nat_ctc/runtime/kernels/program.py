"""Run a model's steps on a batch."""

from contextlib import suppress
from threading import Thread
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load

from nat_ctc.runtime.kernels.loading import Kernels
from nat_ctc.runtime.kernels.packing import with_matrices
from nat_ctc.runtime.kernels.steps import ALIGNMENT, PANEL, SLOTS, STEP, Kind, are_sound, bias_reach
from nat_ctc.search.head import CHOICES

_MOST_LANES, _MOST_COLUMNS = 16, 64  # of a register and of a dense tile, in any instruction set
_MOST_THREADS = 8  # on one batch: each takes a while to start, and all wait for each other at every step


class Job(NamedTuple):
    """One batch, as the kernels get it: addresses, then sizes."""

    steps: int
    constants: int
    tokens: int  # (B, S)
    symbols: int  # (B, N)
    logits: int  # (B, T, N)
    slots: int
    scratch: int  # each thread's own memory
    counters: int  # for each part, in how many steps it has been taken; then how many parts are finished
    step_count: int
    vocabulary: int
    scratch_bytes: int
    slot_bytes: int
    batch: int
    length: int
    listed: int  # N, a multiple of `PANEL`
    parts: int  # of each step


class HeadJob(NamedTuple):
    """One batch for `head.decode`: addresses, then sizes."""

    logits: int  # (B, T, N)
    symbols: int  # (B, N)
    tables: int
    paths: int  # (B, T)
    scratch: int  # the hidden layer, a frame's candidates, and the last labels
    batch: int
    frames: int
    listed: int  # N, a multiple of 16
    context: int
    vocabulary: int
    width: int  # a multiple of 8


def head_paths(kernels: Kernels, logits: np.ndarray, symbols: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """`best_paths` of `best_labels`, for contiguous arrays of 32 bits and symbols within the `tables`."""
    context, vocabulary, width = len(tables) - 1, *tables.shape[1:]
    paths, scratch = np.empty(logits.shape[:2], np.int32), np.empty(width + CHOICES + 1 + context, np.int32)
    addresses = [array.ctypes.data for array in (logits, symbols, tables, paths, scratch)]
    fields = np.array(HeadJob._make([*addresses, *logits.shape, context, vocabulary, width]))
    kernels(fields.ctypes.data, -1)
    return paths


def _aligned(size: int) -> tuple[np.ndarray, int]:
    """Bytes, and their address."""
    memory = np.empty(size + ALIGNMENT, np.uint8)
    address = memory.ctypes.data
    return memory[-address % ALIGNMENT :][:size], address + -address % ALIGNMENT


def _scratch_bytes(step: np.record) -> int:
    """At least what `attention.attend` and `products.score` use of their thread's memory, at any length."""
    if step.kind == Kind.ATTEND:
        return 4 * _MOST_LANES * (step.outputs // step.count + bias_reach(step.rate))
    return _MOST_COLUMNS * (step.inputs + 8)


class Program:
    """A `nat_ctc.runtime.cpu.Network` with a shortlist, which gives a batch that is alone so many `threads`.

    Its matrices are in the `weights` file or, without one, among the `stored` constants.
    """

    def __init__(self, kernels: Kernels, stored: bytes, weights: bytes | None, vocabulary: int, threads: int) -> None:
        tensors = load(stored)
        constants, steps = tensors["constants"], tensors["steps"].copy().view(STEP).ravel().view(np.recarray)
        try:
            constants = constants if weights is None else with_matrices(steps, constants, weights, vocabulary)
            is_sound = are_sound(steps, constants.nbytes, vocabulary)
        except ValueError, OverflowError:
            is_sound = False
        if not is_sound:
            raise ValueError("The model's steps for our CPU kernels are damaged. Export the model again.")
        self._run, self._threads = kernels, min(threads, _MOST_THREADS)
        self._steps, self._vocabulary, self._rate = steps, vocabulary, int(steps[-1].rate)
        self._constants, self._constants_at = _aligned(constants.nbytes)
        self._constants[:], self._steps_at = constants, steps.ctypes.data
        self._slots = 1 + int(max(steps[slot].max() for slot in SLOTS))
        self._token_bytes = 4 * int((steps.rate * np.maximum(steps.inputs, steps.outputs)).max())
        self._scratch_bytes = ALIGNMENT * (1 + int(max(map(_scratch_bytes, steps))) // ALIGNMENT)
        self._idle_memory: list[tuple[np.ndarray, int]] = []  # from earlier batches, so its pages are mapped

    def __deepcopy__(self, _: dict) -> Program:
        return self  # it never changes, and a copy would hold the addresses of this one's arrays

    def _memory(self, size: int) -> tuple[np.ndarray, int]:
        with suppress(IndexError):
            if len((memory := self._idle_memory.pop())[0]) >= size:
                return memory
        return _aligned(size)

    def __call__(self, tokens: np.ndarray, symbols: np.ndarray, alone: bool) -> np.ndarray:
        (batch, length), wanted, threads = tokens.shape, symbols.shape[1], self._threads if alone else 1
        if wanted % PANEL:
            symbols = np.pad(symbols, ((0, 0), (0, -wanted % PANEL)), "edge")
        tokens, symbols = np.ascontiguousarray(tokens, np.int32), np.ascontiguousarray(symbols, np.int32)
        logits = np.empty((batch, length * self._rate, symbols.shape[1]), np.float32)
        slot_bytes, before_slots = batch * length * self._token_bytes, threads * self._scratch_bytes
        memory, start = self._memory(before_slots + self._slots * slot_bytes)
        counters = np.zeros(threads + 1, np.int64)  # never reused: they tell a late helper that nothing is left
        job = Job(
            steps=self._steps_at,
            constants=self._constants_at,
            tokens=tokens.ctypes.data,
            symbols=symbols.ctypes.data,
            logits=logits.ctypes.data,
            counters=counters.ctypes.data,
            scratch=start,
            slots=start + before_slots,
            step_count=len(self._steps),
            vocabulary=self._vocabulary,
            scratch_bytes=self._scratch_bytes,
            slot_bytes=slot_bytes,
            batch=batch,
            length=length,
            listed=symbols.shape[1],
            parts=threads,
        )
        fields = np.array(job)

        def work(number: int, *_: np.ndarray) -> None:
            self._run(fields.ctypes.data, number)

        # No one waits for a helper that comes too late, so each holds on to the arrays.
        with suppress(RuntimeError):  # nor for one that the system refuses
            for number in range(1, threads):
                Thread(target=work, args=(number, counters, memory, tokens, symbols, logits)).start()
        work(0)
        self._idle_memory.append((memory, start))
        return logits[..., :wanted]
