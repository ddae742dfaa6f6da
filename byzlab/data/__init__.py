"""Datasets as tensors, and their division among clients."""
