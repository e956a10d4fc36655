"""Elementary functions and reductions of `Lanes`, for use inside kernels."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload

from nat_ctc.jit.lanes import LANES, double_precision, lane, like, load, read, shift_into_exponent, store, where

# A helper that LLVM merges into its caller.
inlined = njit(forceinline=True, error_model="numpy")

_exp64, _log64 = double_precision("exp"), double_precision("log")
_INLINED = {"forceinline": True}


def exp(x: Any) -> Any:
    """e to the x, for x <= 0. Float32 results under e^-80 are 0, so none is a slow subnormal."""
    raise TypeError("exp is for Numba kernels only")


def log1p(x: Any) -> Any:
    """ln(1 + x), for x from 0 to 1."""
    raise TypeError("log1p is for Numba kernels only")


@overload(exp, jit_options=_INLINED, strict=False)
def _exp(x: Any) -> Any:
    def single(x: Any) -> Any:
        # Adding 1.5 * 2^23 rounds to an integer, left in the low bits; 127 is the exponent's bias.
        biased = x * 1.4426950408889634 + 12583039.0
        power = biased - 12583039.0
        r = x - power * 0.693145751953125 - power * 1.4286068203094173e-06
        high = 1 / 24 + r * (1 / 120 + r * (1 / 720))
        series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * high)))
        return where(x < -80.0, 0.0, series * shift_into_exponent(biased))

    return single if x.dtype == types.float32 else lambda x: _exp64(x)


@overload(log1p, jit_options=_INLINED, strict=False)
def _log1p(x: Any) -> Any:
    def single(x: Any) -> Any:
        s = x / (x + 2.0)  # ln(1 + x) = 2 artanh(s), and s <= 1/3
        q = s * s
        high = 2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13)))
        return s * (2.0 + q * (2 / 3 + q * (2 / 5 + q * high)))

    return single if x.dtype == types.float32 else lambda x: _log64(x + 1.0)


@inlined
def maximum(a: Any, b: Any) -> Any:
    """The larger value of each lane."""
    return where(a > b, a, b)


@inlined
def total(vector: Any) -> Any:
    """The sum of the lanes."""
    result = lane(vector, 0)
    for index in range(1, LANES):
        result += lane(vector, index)
    return result


@inlined
def largest(vector: Any) -> Any:
    """The largest of the lanes."""
    result = lane(vector, 0)
    for index in range(1, LANES):
        result = max(result, lane(vector, index))
    return result


@inlined
def whole_vectors(size: int) -> int:
    """`size`, rounded up to a multiple of `LANES`."""
    return (size + LANES - 1) // LANES * LANES


@inlined
def exponentiate(logits: Any, n: int, row: Any) -> Any:
    """Write exp(logits[n] - peak) to `row`, which is of whole vectors; return the peak and the row's sum."""
    size = logits.shape[1]
    whole = size // (2 * LANES) * (2 * LANES)
    even = odd = like(-np.inf, row)
    for v in range(0, whole, 2 * LANES):
        first, second = load(logits, n * size + v), load(logits, n * size + v + LANES)
        store(row, v, first)
        store(row, v + LANES, second)
        even, odd = maximum(even, first), maximum(odd, second)
    peak = largest(maximum(even, odd))
    for v in range(whole, len(row)):
        row[v] = read(logits, n * size + v) if v < size else -np.inf
        peak = max(peak, row[v])
    if peak == -np.inf:  # every symbol is masked
        peak = 0.0
    mass = like(0.0, row)
    for v in range(0, len(row), LANES):
        value = exp(load(row, v) - peak)
        store(row, v, value)
        mass += value
    return peak, total(where(mass == 0.0, 1e-37, mass))
