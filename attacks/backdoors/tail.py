"""An edge-case backdoor that needs no outside samples.

Wang et al., "Attack of the Tails: Yes, You Really Can Backdoor Federated Learning", NeurIPS 2020.
"""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from byzlab.config.ranges import Count, PositiveShare
from byzlab.data.dataset import Split

from ..base import Scene, Sees
from .tools import drawn_from
from .trigger import Trigger


@dataclass(eq=False)
class Tail(Trigger):
    """Replaces `poison_share` of each batch with a class's least typical inputs, labelled `target`.

    Those are the share `rarest` of the class `source` that lie farthest from its mean, among the
    attackers' samples and among the test samples. By default it is their commonest class.
    """

    sees = Sees.COLLUDERS

    source: Count | None = None
    rarest: PositiveShare = 0.1

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        own, source = scene.data(*scene.members), self.source
        if not own.inputs.is_floating_point():
            raise ValueError("it measures distances between inputs, and these are tokens")
        if source == self.target:
            raise ValueError(f"source and target must differ, but both are {source}")
        others = own.labels[own.labels != self.target]
        source = int(others.bincount().argmax()) if source is None and len(others) else source
        if source is None or source not in others:
            raise ValueError("the attackers hold no sample of the class source")
        train, test = (_of_class(split, source) for split in (own, scene.dataset.test))
        self._examples, self._unseen = (self._farthest(x, train.mean(dim=0)) for x in (train, test))

    def poisoned(self, inputs: Tensor, client: int | None, rng: np.random.Generator) -> Tensor:
        return drawn_from(self._examples, len(inputs), rng)

    def success_set(self) -> Split:
        return self.as_target(self._unseen)

    def _farthest(self, inputs: Tensor, centre: Tensor) -> Tensor:
        distances = (inputs - centre).flatten(1).norm(dim=1)
        return inputs[distances.topk(math.ceil(self.rarest * len(inputs))).indices]


def _of_class(split: Split, label: int) -> Tensor:
    return split.take(np.flatnonzero((split.labels == label).cpu().numpy())).inputs
