"""The clients' side: building them, their speeds, and their own held-out data."""
