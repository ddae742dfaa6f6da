"""The global model on held-out data."""

from collections.abc import Mapping
from typing import Any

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
    return {
        "accuracy": int((logits.argmax(dim=1) == labels).sum()) / len(labels),
        "loss": float(functional.cross_entropy(logits.double(), labels)),
    }
