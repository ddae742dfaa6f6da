"""What rules are built from and run by, other than numerical kernels."""
