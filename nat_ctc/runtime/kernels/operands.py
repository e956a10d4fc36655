"""Where a kernel finds its inputs and puts its results."""

from typing import Any

import numpy as np
from numba import carray

from nat_ctc.jit.functions import inlined
from nat_ctc.runtime.kernels.intrinsics import pointer
from nat_ctc.runtime.kernels.steps import Kind


@inlined
def floats(address: int, columns: int = 1) -> Any:
    """A matrix of any height."""
    return carray(pointer(address), (1, columns), np.float32)


@inlined
def slot(job: Any, index: int) -> int:
    return job.slots + index * job.slot_bytes


@inlined
def sink_of(job: Any, step: Any) -> Any:
    """Where a step's results go: an address, a gain and a zero point. With a gain they are bytes, else floats."""
    quantiser = floats(job.constants + step.quantiser)
    return job.logits if step.kind == Kind.SCORE else slot(job, step.out), quantiser[0, 0], quantiser[1, 0]


@inlined
def moved(sink: Any, index: int) -> Any:
    """The sink that begins `index` values further on."""
    address, gain, zero = sink
    return address + (index if gain else 4 * index), gain, zero


@inlined
def share(job: Any, part: int, size: int) -> Any:
    """This part's numbers below `size`."""
    return range(size * part // job.parts, size * (part + 1) // job.parts)


@inlined
def symbol_at(job: Any, address: int, index: int) -> int:
    """A token or a listed symbol, kept within the vocabulary."""
    return min(carray(pointer(address), 1, np.uint32)[index], job.vocabulary - 1)
