"""One class for each sample."""

from functools import partial
from typing import Any, Literal

import numpy as np
from torch import Tensor
from torch.nn import functional

from byzlab.data.dataset import Dataset
from byzlab.errors import InputError
from byzlab.objectives.base import Objective
from byzlab.objectives.ranking import mean_auroc


class Classification(Objective):
    """Cross-entropy, so a model returns logits or log-probabilities."""

    headline = "accuracy"
    higher_is_better = True
    num_classes: int

    loss = staticmethod(partial(functional.cross_entropy, reduction="none"))

    def __init__(
        self, headline: Literal["accuracy", "macro_f1", "balanced_accuracy", "auroc"] | None = None
    ) -> None:
        self.headline = headline or self.headline

    @property
    def is_convex(self) -> bool:
        return is_cross_entropy(self)

    def prepare(self, dataset: Dataset) -> Dataset:
        if dataset.train.labels.is_floating_point():
            raise ValueError("the labels are real numbers, not classes: set objective=regression")
        self.num_classes = dataset.num_classes
        return dataset

    def check_outputs(self, outputs: Tensor, samples: int) -> None:
        shape, wanted = list(outputs.shape), [samples, self.num_classes]
        if len(shape) != 2 or shape[0] != samples or shape[1] < self.num_classes:
            raise InputError(f"the model must return logits of shape {wanted}, not {shape}")

    def metrics(self, outputs: Tensor, labels: Tensor) -> dict[str, Any]:
        logits = outputs[:, : self.num_classes]
        by_class = class_scores(logits.argmax(dim=1), labels, self.num_classes)
        # As logarithms, since probabilities near 0 would round to ties.
        scores = logits.T.contiguous().double().log_softmax(dim=0).numpy(force=True)
        auroc = mean_auroc(scores, np.arange(len(scores))[:, None] == labels.numpy(force=True))
        means = _class_means(np.array(by_class["confusion"]))
        return {"accuracy": self.success(outputs, labels), **means, "auroc": auroc, **by_class}

    def score(self, outputs: Tensor, labels: Tensor) -> float:
        if self.headline == "accuracy" and type(self).metrics is Classification.metrics:
            return self.success(outputs, labels)  # without a confusion matrix for each client
        return super().score(outputs, labels)

    def success(self, outputs: Tensor, wanted: Tensor) -> float:
        return int((outputs.argmax(dim=1) == wanted).sum()) / len(wanted)

    def when_diverged(self) -> float | None:
        """Chance level, so that a table's worst case shows the defence's failure."""
        if self.headline in ("accuracy", "balanced_accuracy"):
            return 1 / self.num_classes
        return {"macro_f1": 0, "auroc": 0.5}.get(self.headline)

    def at_chance(self, labels: Tensor) -> float | None:
        if self.headline not in ("accuracy", "macro_f1"):
            return self.when_diverged()
        commonest = labels.bincount().argmax().expand(len(labels))
        return self.score(functional.one_hot(commonest, self.num_classes).float(), labels)


def is_cross_entropy(objective: Objective) -> bool:
    """Whether its loss is torch's cross-entropy with no options, which has a compiled kernel."""
    loss = objective.loss
    return isinstance(loss, partial) and (loss.func, loss.args, loss.keywords) == (
        functional.cross_entropy,
        (),
        {"reduction": "none"},
    )


def check_labels(labels: Tensor, samples: int, classes: int) -> None:
    numbers = labels.numpy(force=True)
    if numbers.shape != (samples,) or not (numbers.min() >= 0 and numbers.max() < classes):
        raise InputError(f"each sample needs one label, from 0 to {classes - 1}")


def class_scores(predicted: Tensor, labels: Tensor, num_classes: int) -> dict[str, Any]:
    """Precision, recall and F1 by class, 0 where undefined, and counts by [true][predicted]."""
    cells = (labels * num_classes + predicted).cpu().numpy()
    confusion = np.bincount(cells, minlength=num_classes**2).reshape(num_classes, num_classes)
    hits, claimed, actual = confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)
    return {
        "precision": (hits / claimed.clip(min=1)).tolist(),
        "recall": (hits / actual.clip(min=1)).tolist(),
        "f1": (2 * hits / (claimed + actual).clip(min=1)).tolist(),
        "confusion": confusion.tolist(),
    }


def _class_means(confusion: np.ndarray) -> dict[str, float]:
    """As in scikit-learn, they leave out classes for which there is nothing to score."""
    hits, claimed, actual = confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)
    either = claimed + actual
    return {
        "macro_f1": float(np.mean(2 * hits[either > 0] / either[either > 0])),
        "balanced_accuracy": float(np.mean(hits[actual > 0] / actual[actual > 0])),
    }
