"""One real number for each sample, or several."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from byzlab.data.dataset import Dataset, Split
from byzlab.errors import InputError
from byzlab.objectives.base import Objective


class Regression(Objective):
    """Squared error on standardised targets. The metrics are in the targets' own units.

    `mean` and `std` default to the training set's.
    """

    headline = "rmse"
    numeric_labels = True
    mean: Sequence[float] | float | None = None
    std: Sequence[float] | float | None = None

    def __init__(
        self,
        mean: Sequence[float] | float | None = None,
        std: Sequence[float] | float | None = None,
    ) -> None:
        self.mean, self.std = mean, std

    def prepare(self, dataset: Dataset) -> Dataset:
        if dataset.class_names is not None:
            raise ValueError(f"the labels name classes, such as {dataset.class_names[0]!r}")
        targets = _columns(dataset.train)
        spread = targets.std(dim=0, correction=0)
        self._mean = _given("mean", self.mean, targets.mean(dim=0))
        self._std = _given("std", self.std, torch.where(spread > 0, spread, 1))
        if not (self._std > 0).all():
            raise ValueError(f"std must be above 0, not {self.std}")
        inputs = dataset.train.inputs
        dtype = inputs.dtype if inputs.is_floating_point() else torch.float32
        train, test = (
            replace(split, labels=((_columns(split) - self._mean) / self._std).to(dtype))
            for split in (dataset.train, dataset.test)
        )
        if self.mean is None or self.std is None:
            remedy = "set objective.mean and objective.std"
            dataset = dataset.fitting("the targets' mean and deviation", remedy)
        return replace(dataset, train=train, test=test, num_classes=targets.shape[1])

    def check_outputs(self, outputs: Tensor, samples: int) -> None:
        shape, wanted = list(outputs.shape), [samples, len(self._mean)]
        if wanted not in (shape, [*shape, 1]):
            raise InputError(f"the model must return values of shape {wanted}, not {shape}")

    @property
    def is_convex(self) -> bool:
        return type(self).loss is Regression.loss

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs.reshape_as(labels) - labels).square().mean(dim=1)

    def metrics(self, outputs: Tensor, labels: Tensor) -> dict[str, Any]:
        """With several targets, `r2` is the mean of theirs, and the errors are over all values."""
        errors = (outputs.double().reshape_as(labels) - labels) * self._std
        variance = (labels * self._std).var(dim=0, correction=0)
        unexplained = errors.square().mean(dim=0) / torch.where(variance > 0, variance, torch.nan)
        return {
            "rmse": float(errors.square().mean().sqrt()),
            "mae": float(errors.abs().mean()),
            "r2": float(1 - unexplained.mean()),
        }

    def pool(self, scores: Sequence[float], sizes: Sequence[int]) -> float:
        if self.headline != "rmse":
            return super().pool(scores, sizes)
        return float(super().pool([score * score for score in scores], sizes) ** 0.5)

    def facts(self) -> dict[str, Any]:
        return {"target_mean": self._mean.tolist(), "target_std": self._std.tolist()}


def _columns(split: Split) -> Tensor:
    return split.labels.double().reshape(len(split), -1)


def _given(name: str, given: Sequence[float] | float | None, measured: Tensor) -> Tensor:
    if given is None:
        return measured
    values = measured.new_tensor(given).reshape(-1)
    if len(values) not in (1, len(measured)) or not values.isfinite().all():
        raise ValueError(f"{name} must be a number, or one for each of the {len(measured)} targets")
    return values.expand_as(measured)
