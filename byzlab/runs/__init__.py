"""Assembling, running, storing and resuming experiments."""
