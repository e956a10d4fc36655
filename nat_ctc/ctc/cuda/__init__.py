"""The Triton backend. It uses no atomics, so equal calls give equal bits, and never reads a value back.

Loops are `while` loops, which Triton's interpreter can run with bounds known only at run time.
Lengths and labels are clamped, since on a GPU their check may still be on its way.
Launches turn off fused multiply-adds, so that a GPU rounds as the interpreter does in the tests.
"""

from nat_ctc.ctc.cuda.lattice import run_lattice
from nat_ctc.ctc.cuda.softmax import run_softmax

__all__ = ["run_lattice", "run_softmax"]
