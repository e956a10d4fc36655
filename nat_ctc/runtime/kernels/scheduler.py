"""The loop in which threads share a job's steps.

A kernel does one `part` of its step, and `scratch` is its thread's memory. None allocates or raises, so
their machine code runs without Numba.
"""

from typing import Any

from numba import carray

from nat_ctc.jit.functions import inlined
from nat_ctc.runtime.kernels.attention import attend
from nat_ctc.runtime.kernels.intrinsics import atomic_add, atomic_max, atomic_read, pointer, sched_yield
from nat_ctc.runtime.kernels.jobs import NetworkJob, record_type
from nat_ctc.runtime.kernels.layers import add_rows, condition, embed, normalise
from nat_ctc.runtime.kernels.products import dense, list_nonzero, score, sparse
from nat_ctc.runtime.kernels.steps import STEP, Kind

_JOB = record_type(NetworkJob)
_SPINS = 2000  # reads of a counter, before a waiting thread offers its core to others


@inlined
def _run_step(job: Any, step: Any, following: Any, part: int, scratch: int) -> None:
    if step.kind == Kind.EMBED:
        embed(job, step, part)
    elif step.kind == Kind.NORM:
        normalise(job, step, part)
    elif step.kind == Kind.ATTEND:
        attend(job, step, part, scratch)
    elif step.kind == Kind.PRODUCT:
        dense(job, step, part, following.kind == Kind.LIST)
    elif step.kind == Kind.LIST:
        list_nonzero(job, step, part)
    elif step.kind == Kind.SPARSE:
        sparse(job, step, part)
    elif step.kind == Kind.SCORE:
        score(job, step, part, scratch)
    elif step.kind == Kind.CONDITION:
        condition(job, step, part)
    else:
        add_rows(job, step, part)


def run(address: int, thread: int) -> None:
    """Work on the `NetworkJob` at `address` until it is finished. Each thread but the first may come late, or never.

    A thread takes the part of its own number, whose data it may have in its cache, and then any that are left.
    """
    job = carray(pointer(address), 1, _JOB)[0]
    steps, finished = carray(pointer(job.steps), job.step_count, STEP), job.counters + 8 * job.parts
    for index in range(job.step_count):
        following = steps[min(index + 1, job.step_count - 1)]
        for other in range(job.parts):
            part = (thread + other) % job.parts
            if atomic_max(job.counters + 8 * part, index + 1) == index:
                _run_step(job, steps[index], following, part, job.scratch + thread * job.scratch_bytes)
                atomic_add(finished, 1)
        spins = 0
        while atomic_read(finished) < (index + 1) * job.parts:
            spins += 1
            if spins > _SPINS:
                sched_yield()
