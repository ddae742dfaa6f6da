"""The global model on held-out data."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from byzlab.core.layout import ModelState
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction


def evaluate(model: ModelFunction, state: ModelState, test: Split) -> dict[str, Any] | None:
    """The fields of an evaluated round, or None if the model's outputs are no longer finite."""
    (losses, outputs), objective = model.judge(state, test), model.objective
    if not outputs.isfinite().all():
        return None
    metrics = objective.metrics(outputs, test.labels)
    loss = float(losses.numpy(force=True).mean())  # torch's sum depends on its number of threads
    return {objective.headline: None, "loss": loss, **metrics}


def success_fields(by_group: Mapping[str, float], name: str = "attack_success") -> dict[str, Any]:
    fields: dict[str, Any] = {name: fmean(by_group.values())} if by_group else {}
    return fields | ({f"{name}_by_group": by_group} if len(by_group) > 1 else {})
