"""Run Numba kernels on torch's CPU tensors and with torch's number of threads."""

import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from nat_ctc.jit.cache import compiled

Array = np.ndarray
_STORED_AS = {torch.float32: np.float32, torch.float64: np.float64, torch.bfloat16: np.int16}
_caller = threading.local()


def array(tensor: Tensor) -> Array:
    """A contiguous view, or else copy, of `tensor`, with bfloat16 as its int16 bits."""
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.view(torch.int16)
    return tensor.contiguous().numpy(force=True)


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Like `torch.empty`, but NumPy asks for huge pages, which are far quicker to touch first."""
    tensor = torch.from_numpy(np.empty(shape, _STORED_AS[dtype]))
    return tensor.view(dtype) if dtype == torch.bfloat16 else tensor


def _workers() -> int:
    """Give Numba torch's number of threads. That takes locks, so only when the number has changed."""
    threads = torch.get_num_threads()
    if getattr(_caller, "threads", None) != threads:
        _caller.threads, _caller.workers = threads, min(threads, numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(_caller.workers)
        # The two share one OpenMP runtime, whose thread count Numba overwrites when it starts.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
    return _caller.workers


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(workers, ...)` in parallel mode, cached on disk.

    The result is called without `workers`, and with tensors in place of arrays. Tensors that the
    kernel writes to must be contiguous.
    """
    machine_code = compiled(function, parallel=True)

    def launch(*arguments: Any) -> None:
        machine_code(_workers(), *[array(a) if isinstance(a, Tensor) else a for a in arguments])

    return launch
