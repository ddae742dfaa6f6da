"""Kinds of learning problem. Subclass `Objective`, or one of these, to add one."""

from byzlab.core.measures import Measure
from byzlab.objectives.base import Objective
from byzlab.objectives.classification import Classification
from byzlab.objectives.multilabel import Multilabel
from byzlab.objectives.next_token import NextToken
from byzlab.objectives.regression import Regression

__all__ = ["Classification", "Measure", "Multilabel", "NextToken", "Objective", "Regression"]
