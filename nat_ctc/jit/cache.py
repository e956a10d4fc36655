"""Compile a function once for each machine."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any], *, parallel: bool = False) -> Any:
    """Cached beside the source or, for a read-only installation, in the user's cache folder."""
    options = {"parallel": parallel, "nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # neither place can be written to, so each process compiles
        return njit(**options)(function)
