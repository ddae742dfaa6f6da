"""Differentiating code that mixes torch and NumPy, such as an aggregation rule."""

from .arrays import Traced
from .mode import Tracing

__all__ = ["Traced", "Tracing"]
