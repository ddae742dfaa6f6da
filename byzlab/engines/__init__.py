"""Local training: one client at a time, a cohort together, or by compiled kernels."""
