"""The base class that defines a run's loss and metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from byzlab.core.metric_info import STANDARD, UNDECLARED, MetricInfo
from byzlab.data.dataset import Dataset
from byzlab.errors import InputError


class Objective:
    """A loss for each sample, metrics for a set of them, and the metric that a table shows."""

    headline = "loss"  # `loss`, or a key of `metrics`
    higher_is_better = False
    metric_info: Mapping[str, MetricInfo] = {}  # the direction and unit of any metrics that it adds
    numeric_labels = False  # the loaders read labels as [samples, targets] numbers, not as classes
    predicts_tokens = False  # a text's labels are its own next tokens

    @property
    def is_convex(self) -> bool:
        """Whether the loss is known to be convex in the model's outputs."""
        return False

    def declarations(self) -> dict[str, MetricInfo]:
        """`metric_info` plus the headline's entry. A new headline inherits no direction."""
        declared, name = dict(self.metric_info), self.headline
        own = [cls for cls in type(self).__mro__ if not cls.__module__.startswith("byzlab.")]
        is_set = any("higher_is_better" in vars(scope) for scope in (self, *own))
        if name not in declared:
            usual = STANDARD.get(name, UNDECLARED)
            declared[name] = MetricInfo(self.higher_is_better, usual.is_share) if is_set else usual
        return declared

    def prepare(self, dataset: Dataset) -> Dataset:
        """Called once. Returns the data to train on, or raises a `ValueError` if unsuitable."""
        return dataset

    def check_outputs(self, outputs: Tensor, samples: int) -> None:
        """Raise an `InputError` if these can't be the model's outputs for so many samples."""

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """`[samples]`. Several threads may call it at once."""
        raise InputError(f"{type(self).__name__} must define loss(outputs, labels)")

    def condense(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """`[samples, ...]`: reduces the outputs for `metrics`, to save memory."""
        return outputs

    def metrics(self, outputs: Tensor, labels: Tensor) -> dict[str, Any]:
        """Numbers, or lists of them, that go into an evaluated round beside the mean `loss`."""
        return {}

    def score(self, outputs: Tensor, labels: Tensor) -> float:
        """The headline metric alone."""
        if self.headline == "loss":
            return float(self.loss(outputs, labels).double().mean())
        return float(self.metrics(outputs, labels)[self.headline])

    def pool(self, scores: Sequence[float], sizes: Sequence[int]) -> float:
        """The headline metric of several clients' samples together, from each client's."""
        return sum(score * size for score, size in zip(scores, sizes, strict=True)) / sum(sizes)

    def success(self, outputs: Tensor, wanted: Tensor) -> float:
        """The share of samples that get the answer that an attack wants."""
        raise InputError(f"{type(self).__name__} doesn't say when a targeted attack has succeeded")

    def when_diverged(self) -> float | None:
        """The headline metric of a diverged model, if it has one."""
        return None

    def at_chance(self, labels: Tensor) -> float | None:
        """The best headline metric on these labels of a model that ignores its input."""
        return self.when_diverged()

    def facts(self) -> dict[str, Any]:
        """What `prepare` learnt, for the summary. A server and its workers must agree on it."""
        return {}
