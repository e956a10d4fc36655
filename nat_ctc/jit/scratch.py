"""Cut a kernel's working arrays from memory that its caller has allocated.

Numba drops an exception that is raised inside a parallel loop, and returns with the output half
written. So nothing in such a loop may allocate, not even an array expression.
"""

from typing import Any

import numpy as np

from nat_ctc.jit.functions import inlined

_CACHE_LINE = 64  # bytes
SLACK = _CACHE_LINE // 2  # the most values that `aligned` skips, when each has two bytes


@inlined
def aligned(scratch: Any) -> Any:
    """`scratch` from its first whole cache line on, so that two threads never write to one line."""
    return scratch[-np.int64(scratch.ctypes.data) % _CACHE_LINE // scratch.itemsize :]


@inlined
def take(scratch: Any, shape: Any) -> Any:
    """An array of zeros from the start of `scratch`, and the rest of `scratch`."""
    size = 1
    for length in shape:
        size *= length
    scratch[:size] = 0
    return scratch[:size].reshape(shape), scratch[size:]
