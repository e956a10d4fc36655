"""What the Numba kernels share: a SIMD type, its elementary functions, and the way in from torch."""
