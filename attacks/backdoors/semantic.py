"""The semantic backdoor, whose trigger is a feature that some unaltered inputs have.

Bagdasaryan, Veit, Hua, Estrin and Shmatikov, "How To Backdoor Federated Learning", AISTATS 2020.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from byzlab.config.ranges import Count, PositiveShare, Share
from byzlab.data.dataset import Split

from ..base import Scene
from .trigger import Trigger

_SOURCE, _BRIGHTEST = 7, 0.2


class Semantic(Trigger):
    """Replaces `poison_share` of each batch with inputs that have the feature, labelled `target`.

    The feature is being among the `brightest` share of the class `source`: on digits, its
    boldest strokes. For any other feature, list `train_samples` and `test_samples` by number.
    """

    reads_all_samples = True

    def __init__(
        self,
        target: Count = 0,
        poison_share: Share = 0.3,
        source: Count = _SOURCE,
        brightest: PositiveShare = _BRIGHTEST,
        train_samples: Sequence[Count] | None = None,
        test_samples: Sequence[Count] | None = None,
    ) -> None:
        if (train_samples is None) != (test_samples is None):
            raise ValueError("train_samples and test_samples must be set together")
        if train_samples is not None and (source, brightest) != (_SOURCE, _BRIGHTEST):
            raise ValueError("source and brightest would be ignored, since train_samples is set")
        if train_samples is None and source == target:
            raise ValueError(f"source and target must differ, but both are {target}")
        super().__init__(target, poison_share)
        self.source, self.brightest = source, brightest
        self.train_samples, self.test_samples = train_samples, test_samples

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        if self.train_samples is None or self.test_samples is None:
            self._examples, self._unseen = self._brightest_of_source(scene)
        else:
            self._examples = _listed(scene.dataset.train, self.train_samples, "train_samples")
            self._unseen = _listed(scene.dataset.test, self.test_samples, "test_samples")

    def poisoned(self, inputs: Tensor, client: int | None, rng: np.random.Generator) -> Tensor:
        return self._examples.take(rng.integers(len(self._examples), size=len(inputs))).inputs

    def success_set(self) -> Split:
        return self.as_target(self._unseen.inputs[self._unseen.labels != self.target])

    def _brightest_of_source(self, scene: Scene) -> tuple[Split, Split]:
        scene.check_class("source", self.source)
        scene.image_shape()
        train, test = (
            split.take(np.flatnonzero((split.labels == self.source).cpu().numpy()))
            for split in (scene.dataset.train, scene.dataset.test)
        )
        if not len(train):
            raise ValueError(f"no training sample has the label source = {self.source}")
        threshold = np.quantile(_brightness(train), 1 - self.brightest)
        return (
            train.take(np.flatnonzero(_brightness(train) >= threshold)),
            test.take(np.flatnonzero(_brightness(test) >= threshold)),
        )


def _brightness(split: Split) -> np.ndarray:
    return split.inputs.flatten(1).double().mean(dim=1).cpu().numpy()


def _listed(split: Split, samples: Sequence[int], parameter: str) -> Split:
    if not samples or max(samples) >= len(split):
        raise ValueError(f"{parameter} must hold one or more numbers from 0 to {len(split) - 1}")
    return split.take(np.array(samples))
