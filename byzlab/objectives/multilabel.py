"""Any number of labels for each sample."""

from dataclasses import replace
from typing import Any, Literal

from torch import Tensor
from torch.nn import functional

from byzlab.data.dataset import Dataset
from byzlab.errors import InputError
from byzlab.objectives.base import Objective
from byzlab.objectives.ranking import mean_auroc


class Multilabel(Objective):
    """Binary cross-entropy with one logit per label. A positive logit predicts the label."""

    headline = "micro_f1"
    higher_is_better = True
    numeric_labels = True

    def __init__(
        self, headline: Literal["micro_f1", "macro_f1", "auroc", "subset_accuracy"] | None = None
    ) -> None:
        self.headline = headline or self.headline

    def prepare(self, dataset: Dataset) -> Dataset:
        splits = dataset.train, dataset.test
        for labels in (split.labels for split in splits):
            if labels.ndim != 2:
                raise ValueError("each sample has one class, not a 0 or 1 for each label")
            if len(others := labels[(labels != 0) & (labels != 1)]):
                raise ValueError(f"each label must be 0 or 1, not {float(others[0]):g}")
        train, test = (replace(split, labels=split.labels.bool()) for split in splits)
        self._count = train.labels.shape[1]
        return replace(dataset, train=train, test=test, num_classes=self._count)

    def check_outputs(self, outputs: Tensor, samples: int) -> None:
        shape, wanted = list(outputs.shape), [samples, self._count]
        if shape != wanted:
            raise InputError(f"the model must return logits of shape {wanted}, not {shape}")

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        wanted = labels.to(outputs.dtype)
        losses = functional.binary_cross_entropy_with_logits(outputs, wanted, reduction="none")
        return losses.mean(dim=1)

    def metrics(self, outputs: Tensor, labels: Tensor) -> dict[str, Any]:
        logits, actual = outputs.double().numpy(force=True), labels.numpy(force=True)
        claimed = logits > 0
        hits, both = (claimed & actual).sum(axis=0), claimed.sum(axis=0) + actual.sum(axis=0)
        f1 = 2 * hits / both.clip(min=1)
        return {
            "micro_f1": float(2 * hits.sum() / max(1, both.sum())),
            "macro_f1": float(f1.mean()),
            "auroc": mean_auroc(logits.T, actual.T),
            "subset_accuracy": float((claimed == actual).all(axis=1).mean()),
            "f1": f1.tolist(),
        }

    def when_diverged(self) -> float | None:
        """As if it predicted nothing right, or ranked at random."""
        return {"micro_f1": 0, "macro_f1": 0, "subset_accuracy": 0, "auroc": 0.5}.get(self.headline)
