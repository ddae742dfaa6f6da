"""Local training: one client at a time, or a cohort together."""
