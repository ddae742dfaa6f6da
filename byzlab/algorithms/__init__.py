"""Local algorithms. Subclass `Algorithm` to add one."""

from byzlab.algorithms.base import Algorithm, LocalRound

__all__ = ["Algorithm", "LocalRound"]
