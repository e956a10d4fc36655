"""What the Numba kernels share: a SIMD type, its elementary functions, and the way in from torch."""

BLOCK = 64  # queries that attention scores at a time; here, it is known without importing Numba
