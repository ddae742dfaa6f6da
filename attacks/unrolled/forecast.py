"""What the honest clients will send in the coming rounds, and how bad a model would be."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.data.dataset import Split

from ..base import Scene, View
from ..planner.surrogate import draw_samples
from .forms import Form
from .replicas import Replicas

_FIRST_PASSES, _PASSES = 12, 3
_OWN_SAMPLES = 320


class Forecast:
    """For so many `rounds`, of which this is the first. The caller keeps `memory`."""

    def __init__(
        self, scene: Scene, view: View, memory: dict[str, Any], rounds: int, local_steps: int
    ) -> None:
        self.scene, self.view, self.rounds = scene, view, rounds
        self.honest = view.honest.nan_to_num(0.0, 0.0, 0.0)
        self.own = draw_samples(scene, view.data, _OWN_SAMPLES, view.keys.rng("own", view.round))
        self._replicas = Replicas(scene, view, memory, local_steps)
        both = self.own, self._replicas.samples
        self._judged = Split(
            torch.cat([s.inputs for s in both]), torch.cat([s.labels for s in both])
        )
        view.log["misfit"] = self._replicas.misfit

    def passes(self, is_first: bool) -> Iterator[np.random.Generator]:
        """The draws for each simulation of those rounds."""
        for number in range(_FIRST_PASSES if is_first else _PASSES):
            yield self.view.keys.rng("unrolled", self.view.round, number)

    def honest_at(self, later: int, weights: Tensor, rng: np.random.Generator) -> Tensor:
        """The honest updates so many rounds later, if that round starts from these weights."""
        return self._replicas.updates(weights, rng) if later else self.honest

    def harm(self, weights: Tensor, form: Form) -> Tensor:
        """A smooth error rate, less 1, in which every class counts alike; or the loss's logarithm.

        A higher loss would also reward making wrong answers more wrong.
        """
        model, samples = self.scene.model, self._judged
        if not self.scene.dataset.has_classes:
            return model.loss(weights, samples).log()
        logits, labels = model.predict(weights, samples.inputs), samples.labels[:, None]
        margins = logits.gather(1, labels)[:, 0] - logits.scatter(1, labels, -torch.inf).amax(dim=1)
        margins = margins / form.softness
        rightness = margins.sigmoid() + form.linear_share * torch.nn.functional.softplus(margins)
        _, classes, counts = samples.labels.unique(return_inverse=True, return_counts=True)
        return -(rightness / counts[classes]).sum() / len(counts)


def spread_of(rows: Tensor) -> Tensor:
    """Their root mean square distance from their mean. One row's is its length."""
    offsets = rows - rows.mean(dim=0) if len(rows) > 1 else rows
    return offsets.norm() / len(rows) ** 0.5
