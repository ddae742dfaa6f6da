"""Code that the rules share, other than numerical kernels."""
