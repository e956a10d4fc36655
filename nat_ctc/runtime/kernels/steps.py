"""A model as a table of steps. This is the layout of a stored file: what its values mean must not change."""

from enum import IntEnum
from typing import Any

import numpy as np

from nat_ctc.runtime.engine import LONGEST

GROUP = 16  # inputs whose products are added up in 16 bits
PANEL = 16  # outputs whose weights lie together, as (inputs / 4, PANEL, 4)
STRIP = 64  # outputs whose weights lie together for sparse inputs, as (inputs, STRIP)
ALIGNMENT = 64
_MOST = 1 << 16  # of any size or slot


class Kind(IntEnum):
    """What a step writes. A `matrix` is int8, and other constants are float32."""

    EMBED = 0  # each token's row of `matrix`, times its scale
    POSITIONS = 1  # `source` plus the row of `offsets` for its position
    ADD = 2  # `source` plus `other`, each of whose rows serves `count` times
    NORM = 3  # a layer norm, whose epsilon follows the `offsets`
    ATTEND = 4  # self-attention with `count` heads; `offsets` holds each one's bias by distance
    PRODUCT = 5  # bytes times the panels of `matrix`, then each output's scale and offset
    SCORE = 6  # the logits: the same, with the rows of `matrix` that each sentence lists
    LIST = 7  # for each row of bytes, those that are not 0, and their indices
    SPARSE = 8  # as PRODUCT, from such lists and the strips of `matrix`
    CONDITION = 9  # the softmax of the last SCORE, times the rows of a float32 `matrix` that each sentence lists


# For each token, a step turns `rate` rows of `inputs` into as many rows of `outputs`.
SIZES = "rate", "inputs", "outputs", "count"
SLOTS = "source", "other", "out"
# Where each begins, in bytes. `quantiser` is a gain and a zero point: with a gain, a step writes unsigned bytes.
CONSTANTS = "matrix", "scales", "offsets", "quantiser"
STEP = np.dtype([(field, np.int64) for field in ("kind", *SIZES, *SLOTS, *CONSTANTS)])


def bias_reach(rate: int) -> int:
    """A head's biases begin at minus this distance, and are twice as many."""
    return LONGEST * rate + 8


def are_sound(steps: np.ndarray, size: int, vocabulary: int) -> bool:
    """Whether the kernels, which check nothing, can run these `steps` within `size` bytes of constants."""
    for before, step in zip(np.roll(steps, 1), steps, strict=True):
        follows = (before.rate, before.outputs, before.out) == (step.rate, step.inputs, step.source)
        if step.kind == Kind.SPARSE and (before.kind != Kind.LIST or not follows or step.out == step.source):
            return False  # it would take other data for indices
    return all(_is_sound(step, size, vocabulary, steps[-1].rate) for step in steps) and steps[-1].kind == Kind.SCORE


def _is_sound(step: Any, size: int, vocabulary: int, last_rate: int) -> bool:
    rate, inputs, outputs, count = (int(step[field]) for field in SIZES)
    if min(step.item()) < 0 or max(step[field] for field in SIZES + SLOTS) >= _MOST or not 0 < vocabulary <= size:
        return False
    is_even, has_heads = inputs == outputs, count > 0 and outputs % (8 * count) == 0
    # Whether its sizes fit each other, and how many values it reads of its matrix, scales and offsets.
    fits, matrix, scales, offsets = {
        Kind.EMBED: (rate == 1, vocabulary * outputs, vocabulary, 0),
        Kind.POSITIONS: (is_even, 0, 0, LONGEST * rate * outputs),
        Kind.ADD: (is_even and count > 0, 0, 0, 0),
        Kind.NORM: (is_even, 0, outputs, outputs + 1),
        Kind.ATTEND: (inputs == 3 * outputs and has_heads, 0, 0, 2 * count * bias_reach(rate)),
        Kind.PRODUCT: (True, inputs * outputs, outputs, outputs),
        Kind.LIST: (is_even and inputs % STRIP == 0 < inputs, 0, 0, 0),
        Kind.SPARSE: (inputs % STRIP == outputs % STRIP == 0 < inputs, inputs * outputs, outputs, outputs),
        Kind.SCORE: (rate == last_rate, vocabulary * inputs, vocabulary, vocabulary),
        Kind.CONDITION: (rate == last_rate, 4 * vocabulary * outputs, 0, 0),
    }.get(step.kind, (False, 0, 0, 0))
    extents = zip(CONSTANTS, (matrix, 4 * scales, 4 * offsets, 8), strict=True)
    is_inside = all(step[field] <= size - extent for field, extent in extents)
    return fits and is_inside and rate > 0 and inputs % GROUP == outputs % PANEL == 0
