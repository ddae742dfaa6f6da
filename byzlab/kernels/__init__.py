"""Float32 kernels for the CPU. Import them when they are used, since Numba is slow to load."""
