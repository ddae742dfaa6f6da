"""Kinds of learning problem. Subclass `Objective`, or one of these, to add one."""

from byzlab.core.metric_info import MetricInfo
from byzlab.objectives.base import Objective
from byzlab.objectives.classification import Classification
from byzlab.objectives.multilabel import Multilabel
from byzlab.objectives.next_token import NextToken
from byzlab.objectives.regression import Regression

__all__ = ["Classification", "MetricInfo", "Multilabel", "NextToken", "Objective", "Regression"]
