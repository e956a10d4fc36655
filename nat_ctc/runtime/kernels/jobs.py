"""What Python passes to the kernels: a record of 64-bit integers, addresses first and then sizes."""

import ctypes
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

# Takes an `Entry`, a packed job and the number of the calling thread.
Kernels = Callable[[int, bytes, int], int]


class Entry(IntEnum):
    """Which kind of job a call does."""

    NETWORK = 0
    SHORTLIST = 1
    HEAD = 2


class NetworkJob(NamedTuple):
    """One batch for `scheduler.run`."""

    steps: int
    constants: int
    tokens: int  # (B, S)
    symbols: int  # (B, N)
    logits: int  # (B, T, N)
    slots: int  # the steps' results
    scratch: int  # each thread's own memory
    counters: int  # for each part, in how many steps it has been taken; then how many parts are finished
    step_count: int
    vocabulary: int
    scratch_bytes: int
    slot_bytes: int
    batch: int
    length: int
    listed: int  # N, a multiple of 16
    parts: int  # of each step


class ShortlistJob(NamedTuple):
    """One batch for `shortlist.select`."""

    tokens: int  # (B, S)
    common: int  # a bit for each symbol, in `words` of 64
    likely: int  # (V, K)
    bitmaps: int  # (B, words), scratch
    sizes: int  # (B,)
    symbols: int  # (B, N), with room for any N
    batch: int
    length: int
    vocabulary: int
    per_token: int  # K
    words: int


class HeadJob(NamedTuple):
    """One batch for `head.decode`."""

    logits: int  # (B, T, N)
    symbols: int  # (B, N)
    tables: int
    paths: int  # (B, T)
    scratch: int  # the hidden layer, the last labels, and each frame's candidates
    batch: int
    frames: int
    listed: int  # N, a multiple of 16
    context: int
    vocabulary: int
    width: int  # a multiple of 8
    blank_penalty: int  # the bits of a float32


def record_type(job: type[NetworkJob | ShortlistJob | HeadJob]) -> np.dtype:
    """The type in which a kernel reads such a job."""
    return np.dtype([(field, np.int64) for field in job._fields])


def packed(job: tuple[int, ...]) -> bytes:
    return struct.pack(f"{len(job)}q", *job)


def address_of(array: np.ndarray) -> int:
    """Of a contiguous array. One short sentence needs a dozen, and `array.ctypes.data` takes three times as long."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except TypeError, ValueError:  # it is read-only or empty
        return array.ctypes.data
