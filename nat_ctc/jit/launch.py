"""Run Numba kernels on torch's CPU tensors and with torch's number of threads."""

import contextlib
import os
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from nat_ctc.jit.cache import compiled

Array = np.ndarray
_STORED_AS = {torch.float32: np.float32, torch.float64: np.float64, torch.bfloat16: np.int16}
_caller = threading.local()
_threads_lost_in_fork = False


def strided_array(tensor: Tensor) -> Array:
    """A view of `tensor` in its own layout, with bfloat16 as its int16 bits."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def array(tensor: Tensor) -> Array:
    """A contiguous view, or else copy, of `tensor`, with bfloat16 as its int16 bits."""
    return strided_array(tensor.contiguous())


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Like `torch.empty`, but NumPy asks for huge pages, which are far quicker to touch first."""
    tensor = torch.from_numpy(np.empty(shape, _STORED_AS[dtype]))
    return tensor.view(dtype) if dtype == torch.bfloat16 else tensor


def _after_fork() -> None:
    """A child has none of its parent's OpenMP threads. If it asks for them, Numba ends it and torch hangs."""
    global _threads_lost_in_fork
    with contextlib.suppress(ValueError):  # the parent never started them
        _threads_lost_in_fork = numba.threading_layer() == "omp"
    if _threads_lost_in_fork:
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count() -> int:
    """How many threads a kernel runs on."""
    return 1 if _threads_lost_in_fork else min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def _set_numba_threads(threads: int) -> None:
    """This takes locks, so it acts only when the number has changed."""
    if getattr(_caller, "threads", None) != threads:
        torch_threads, _caller.threads = torch.get_num_threads(), threads
        numba.set_num_threads(threads)
        # The two share one OpenMP runtime, whose thread count Numba overwrites when it starts.
        if torch.get_num_threads() != torch_threads:
            torch.set_num_threads(torch_threads)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function with a `prange` loop, cached on disk. The loop must not allocate: see `scratch.py`.

    On one thread it runs a serial build, which never enters OpenMP and so is safe in a forked process.
    """
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__qualname__}_serial"  # Numba's cache tells builds apart by name, not by options
    serial, parallel = compiled(twin), compiled(function, parallel=True)

    def launch(*arguments: Any) -> None:
        if (threads := thread_count()) > 1:
            _set_numba_threads(threads)
        (parallel if threads > 1 else serial)(*arguments)

    return launch
