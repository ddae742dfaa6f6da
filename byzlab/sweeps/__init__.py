"""Running many cells: in turn, in parallel or on a cluster."""
