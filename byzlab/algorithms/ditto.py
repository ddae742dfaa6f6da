"""Ditto.

Li, Hu, Beirami and Smith, "Ditto: Fair and Robust Federated Learning Through Personalization",
ICML 2021.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from byzlab.algorithms.base import Personalised
from byzlab.algorithms.cohort import Cohort
from byzlab.config.ranges import NonNegative
from byzlab.core.layout import ModelState
from byzlab.core.tasks import Batch
from byzlab.engines.workload import Workload


class Ditto(Personalised):
    """Beside its usual update, a client steps its own model v along g(v) + strength (v - w).

    w is the model that it was sent, and the batches are the same. v starts as the initial model,
    so a `strength` (the paper's lambda) of 0 is local training.
    """

    def __init__(self, strength: NonNegative = 0.1, floor: bool = True) -> None:
        self.strength, self.floor = strength, floor

    def set_up_for(self, workload: Workload) -> None:
        self._initial = workload.layout.read(workload.model)

    def vectors_kept(self, samples: int) -> int:
        return 1

    def samples_processed(self, planned: int, held: int, round_number: int, is_first: bool) -> int:
        return 2 * planned

    def personal_model(self, model: ModelState, state: Mapping[str, Any]) -> ModelState:
        return ModelState(*state["personal"]) if "personal" in state else model

    def train_cohort(self, cohort: Cohort) -> Tensor:
        tasks = [
            replace(
                task,
                start=self.personal_model(self._initial, state),
                correction=partial(self._pulled, task.start.weights),
                correction_draws=False,
            )
            for task, state in zip(cohort.tasks, cohort.states, strict=True)
        ]
        for state, model in zip(cohort.states, cohort.train_aside(tasks), strict=True):
            state["personal"] = model.weights, dict(model.buffers)
        return cohort.train()

    def _pulled(self, sent: Tensor, gradient: Tensor, weights: Tensor, _: Batch) -> Tensor:
        return gradient.add_(weights.sub_(sent), alpha=self.strength)
