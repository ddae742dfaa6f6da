"""The global model on held-out data."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from byzlab.core.layout import ModelState
from byzlab.data.dataset import Dataset, Split
from byzlab.engines.inference import Scorer


def evaluate(
    scorer: Scorer, state: ModelState, dataset: Dataset, success_sets: Mapping[str, Split]
) -> dict[str, Any] | None:
    """The fields of an evaluated round, or None if the model's outputs are no longer finite."""
    logits = scorer.logits(state, dataset.test.inputs)
    if not logits.isfinite().all():
        return None
    labels = dataset.test.labels
    fields = {
        "accuracy": _hit_rate(logits, labels),
        "loss": float(functional.cross_entropy(logits.double(), labels)),
        **class_scores(logits[:, : dataset.num_classes].argmax(dim=1), labels, dataset.num_classes),
    }
    successes = {
        group: _hit_rate(scorer.logits(state, wanted.inputs), wanted.labels)
        for group, wanted in success_sets.items()
    }
    if successes:
        fields["attack_success"] = fmean(successes.values())
    if len(successes) > 1:
        fields["attack_success_by_group"] = successes
    return fields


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


def _hit_rate(logits: Tensor, labels: Tensor) -> float:
    return int((logits.argmax(dim=1) == labels).sum()) / len(labels)
