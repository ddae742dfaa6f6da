"""The edge-case backdoor, whose trigger is a kind of input that honest clients hardly hold.

Wang et al., "Attack of the Tails: Yes, You Really Can Backdoor Federated Learning", NeurIPS 2020.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from byzlab.data.dataset import Dataset, Split
from byzlab.data.npz import read_arrays
from byzlab.data.samples import as_inputs

from ..base import Scene
from .tools import drawn_from
from .trigger import Trigger


@dataclass(eq=False)
class EdgeCase(Trigger):
    """Replaces `poison_share` of each batch with outside samples, labelled `target`.

    `path` is an .npz file of `x_train`, which the attackers share, and `x_test`, which measures
    success. Images are bytes or numbers from 0 to 1, and are normalised as the dataset's are.
    """

    path: str | None = None

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        if self.path is None:
            raise ValueError("it needs outside samples: set its trigger.path to an .npz file")
        file = Path(self.path).expanduser()
        arrays = read_arrays(file)
        if not {"x_train", "x_test"} <= arrays.keys():
            raise ValueError(f"{file} needs x_train and x_test, and has {', '.join(arrays)}")
        self._examples, self._unseen = (
            _like(scene.dataset, arrays[name], f"{name} in {file}")
            for name in ("x_train", "x_test")
        )

    def poisoned(self, inputs: Tensor, client: int | None, rng: np.random.Generator) -> Tensor:
        return drawn_from(self._examples, len(inputs), rng)

    def success_set(self) -> Split:
        return self.as_target(self._unseen)


def _like(dataset: Dataset, array: np.ndarray, source: str) -> Tensor:
    own, inputs = dataset.train.inputs, torch.from_numpy(as_inputs(source, array))
    shape, wanted = list(inputs.shape[1:]), list(dataset.input_shape)
    if wanted not in (shape, [1, *shape]):
        raise ValueError(f"{source} has samples of shape {shape}, and the dataset {wanted}")
    if inputs.is_floating_point() and not own.is_floating_point():
        raise ValueError(f"{source} must hold whole numbers, as the dataset does")
    inputs = inputs.to(own).reshape(-1, *wanted)
    if len(wanted) != 3 or not own.is_floating_point():
        return inputs
    if not _is_pixels(inputs):
        if dataset.pixel_scale.is_measured:  # Both are on the user's own scale.
            return inputs
        raise ValueError(f"{source} must hold uint8 bytes, or numbers from 0 to 1")
    mean, std = dataset.pixel_scale.like(inputs)
    return (inputs - mean) / std


def _is_pixels(images: Tensor) -> bool:
    return images.is_floating_point() and bool(images.min() >= 0 and images.max() <= 1)
