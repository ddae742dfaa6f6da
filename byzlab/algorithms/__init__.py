"""Local algorithms. Subclass `Algorithm` to add one."""

from byzlab.algorithms.base import Algorithm, GradientEstimator, LocalRound, Personalised
from byzlab.algorithms.cohort import Cohort

__all__ = ["Algorithm", "Cohort", "GradientEstimator", "LocalRound", "Personalised"]
