"""Compression of what clients send. Subclass `Compressor` or `Sparsifier` to add a method."""

from byzlab.compression.base import Compressor, Draws, Sparsifier

__all__ = ["Compressor", "Draws", "Sparsifier"]
