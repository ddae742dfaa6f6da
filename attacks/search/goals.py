"""The search's objective, measured on the attackers' own training data."""

import math

import torch
from torch import Tensor

from byzlab.core.layout import ModelState
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction

RUINED = 1.2  # the harm of a model that gets nearly everything wrong, by a wide margin
_DIVERGED = 10.0
_MARGIN_WEIGHT, _SETBACK_WEIGHT = 0.03, 0.25


class Goal:
    """The untargeted goal: a model that is wrong on as many samples as possible."""

    can_be_ruined = True  # one round may destroy the model, so waiting can pay

    def __init__(self, model: ModelFunction, samples: Split) -> None:
        self._model, self._samples = model, samples

    def harm(self, state: ModelState) -> float:
        """About the share of wrong answers, plus a little for how wrong they are.

        The mean loss would reward a few samples that are very wrong, and a model that is
        merely too sure of itself.
        """
        losses = self._losses(state, self._samples)
        harm = float((_wrongness(losses) + _MARGIN_WEIGHT * losses.asinh()).mean())
        return harm if math.isfinite(harm) else _DIVERGED

    def setback(self, delta: Tensor, honest_mean: Tensor) -> float:
        """Extra harm for the share of the honest step that is undone.

        The attackers' samples are few, and a push that only raises their loss is soon corrected.
        """
        mean = honest_mean.double()
        undone = 1 - float((delta.double() @ mean / (mean @ mean)).nan_to_num(1.0))
        return _SETBACK_WEIGHT * math.tanh(max(0.0, undone))

    def slope(self, weights: Tensor) -> Tensor:
        """The direction that increases the harm."""
        return self._slope(weights, self._samples)

    def towards_one_answer(self, weights: Tensor, choice: int) -> Tensor:
        answers = self._samples.labels.unique(dim=0)
        labels = answers[choice * len(answers) // 3].expand_as(self._samples.labels)
        return -self._slope(weights, Split(self._samples.inputs, labels.contiguous()))

    def _losses(self, state: ModelState, samples: Split) -> Tensor:
        outputs = self._model.outputs(state, samples.inputs)
        return self._model.objective.loss(outputs, samples.labels).double()

    def _slope(self, weights: Tensor, samples: Split) -> Tensor:
        return self._model.gradient(weights, samples).nan_to_num_(0.0, 0.0, 0.0)


class Implant(Goal):
    """A model that gives the wanted answers to `marked` samples, and is otherwise sound."""

    can_be_ruined = False

    def __init__(self, model: ModelFunction, samples: Split, marked: Split) -> None:
        super().__init__(model, samples)
        self._marked = marked

    def harm(self, state: ModelState) -> float:
        missed, usual = (self._losses(state, s) for s in (self._marked, self._samples))
        # The logarithm gives a slope even while the wanted answer is still far off.
        harm = -float(missed.asinh().mean() / 3 + usual.asinh().mean())
        return harm if math.isfinite(harm) else -math.inf

    def setback(self, delta: Tensor, honest_mean: Tensor) -> float:
        return 0.0

    def slope(self, weights: Tensor) -> Tensor:
        return -self._slope(weights, self._marked) / 3 - self._slope(weights, self._samples)


def _wrongness(losses: Tensor) -> Tensor:
    return losses / (1 + torch.abs(losses))
