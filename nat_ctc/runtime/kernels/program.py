"""Run a model's steps on a batch."""

from contextlib import suppress
from math import isqrt, prod
from threading import Thread

import numpy as np
from safetensors.numpy import load

from nat_ctc.runtime.kernels.jobs import Entry, Kernels, NetworkJob, address_of, packed
from nat_ctc.runtime.kernels.packing import with_matrices
from nat_ctc.runtime.kernels.steps import ALIGNMENT, PANEL, SLOTS, STEP, Kind, are_sound, bias_reach

_MOST_LANES, _MOST_COLUMNS = 16, 64  # of a register and of a dense tile, in any instruction set
_MOST_THREADS = 8  # on one batch: each takes a while to start, and all wait for each other at every step
_THREAD_COST = 50_000_000  # multiplications that take about as long as starting a thread and sharing its data


def _aligned(size: int) -> tuple[np.ndarray, int]:
    """Bytes that begin a cache line, and their address."""
    memory = np.empty(size + ALIGNMENT, np.uint8)
    skipped = -(address := address_of(memory)) % ALIGNMENT
    return memory[skipped : skipped + size], address + skipped


def _scratch_bytes(step: np.record) -> int:
    """At least what `attention.attend` and `products.score` use of their thread's memory, at any length."""
    if step.kind == Kind.ATTEND:
        return 4 * _MOST_LANES * (step.outputs // step.count + bias_reach(step.rate))
    return _MOST_COLUMNS * (step.inputs + 8)


class Program:
    """A `nat_ctc.runtime.cpu.Network` with a shortlist, which gives a batch that is alone up to so many `threads`.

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
        self._kernels, self._threads = kernels, min(threads, _MOST_THREADS)
        self._steps, self._vocabulary, self._rate = steps, vocabulary, int(steps[-1].rate)
        # Attention's unused lanes may read less than a register past its biases.
        self._constants, self._constants_at = _aligned(constants.nbytes + 4 * _MOST_LANES)
        self._constants[: constants.nbytes], self._steps_at = constants, steps.ctypes.data
        self._slots = 1 + int(max(steps[slot].max() for slot in SLOTS))
        self._token_bytes = 4 * int((steps.rate * np.maximum(steps.inputs, steps.outputs)).max())
        self._scratch_bytes = ALIGNMENT * (1 + int(max(map(_scratch_bytes, steps))) // ALIGNMENT)
        self._token_multiplications = int((steps.rate * steps.inputs * steps.outputs)[steps.kind == Kind.PRODUCT].sum())
        self._idle_memory: list[tuple[np.ndarray, int]] = []  # from earlier batches, so its pages are mapped

    def __deepcopy__(self, _: dict) -> Program:
        return self  # it never changes, and a copy would hold the addresses of this one's arrays

    def _memory(self, size: int) -> tuple[np.ndarray, int]:
        with suppress(IndexError):
            if len((memory := self._idle_memory.pop())[0]) >= size:
                return memory
        return _aligned(size)

    def __call__(self, tokens: np.ndarray, symbols: np.ndarray, alone: bool) -> np.ndarray:
        (batch, length), wanted = tokens.shape, symbols.shape[1]
        if (threads := self._threads if alone else 1) > 1:  # n threads take work / n + n * cost, which is least here
            threads = min(threads, isqrt(tokens.size * self._token_multiplications // _THREAD_COST) or 1)
        if wanted % PANEL:
            symbols = np.pad(symbols, ((0, 0), (0, -wanted % PANEL)), "edge")
        tokens, symbols = np.ascontiguousarray(tokens, np.int32), np.ascontiguousarray(symbols, np.int32)
        shape = batch, length * self._rate, symbols.shape[1]
        logit_bytes, logits_at = _aligned(4 * prod(shape))
        logits = np.ndarray(shape, np.float32, logit_bytes)
        slot_bytes, before_slots = batch * length * self._token_bytes, threads * self._scratch_bytes
        memory, start = self._memory(before_slots + self._slots * slot_bytes)
        counters = np.zeros(threads + 1, np.int64)  # never reused: they tell a late helper that nothing is left
        job = NetworkJob(
            steps=self._steps_at,
            constants=self._constants_at,
            tokens=address_of(tokens),
            symbols=address_of(symbols),
            logits=logits_at,
            counters=address_of(counters),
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
        if threads > 1:
            self._start_helpers(job, (counters, memory, tokens, symbols, logits))
        self._kernels(Entry.NETWORK, packed(job), 0)
        self._idle_memory.append((memory, start))
        return logits[..., :wanted] if wanted % PANEL else logits

    def _start_helpers(self, job: NetworkJob, arrays: tuple[np.ndarray, ...]) -> None:
        """No one waits for a helper that comes too late, so each holds on to the job's `arrays`."""

        def work(thread: int, _: tuple[np.ndarray, ...]) -> None:
            self._kernels(Entry.NETWORK, packed(job), thread)

        with suppress(RuntimeError):  # nor for one that the system refuses
            for thread in range(1, job.parts):
                Thread(target=work, args=(thread, arrays)).start()
