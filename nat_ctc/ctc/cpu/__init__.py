"""The Numba backend."""

from nat_ctc.ctc.cpu.lattice import run_lattice
from nat_ctc.ctc.cpu.softmax import run_softmax

__all__ = ["run_lattice", "run_softmax"]
