"""Kinds of learning problem. Subclass `Objective`, or one of these, to add one."""

from byzlab.objectives.base import Objective
from byzlab.objectives.classification import Classification
from byzlab.objectives.regression import Regression

__all__ = ["Classification", "Objective", "Regression"]
