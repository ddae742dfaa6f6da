"""IBA's trigger.

Nguyen, Nguyen, Tran, Doan and Wong, "IBA: Towards Irreversible Backdoor Attacks in Federated
Learning", NeurIPS 2023.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, interpolate

from byzlab.config.ranges import BelowOne, Positive, PositiveCount
from byzlab.data.dataset import Split

from ..base import Scene
from .learned import LearnedTrigger
from .tools import PixelRange, draw_batch

_WIDTH = 16


@dataclass(eq=False)
class GeneratedNoise(LearnedTrigger):
    """Adds epsilon * G(x) to each image x, where G is a small autoencoder with values in [-1, 1].

    G takes `steps` steps of Adam a round against the global model. Epsilon, in deviations of the
    attackers' inputs, shrinks by the share `decay` each round, down to `final_epsilon`.
    """

    epsilon: Positive = 0.75
    final_epsilon: Positive = 0.05
    decay: BelowOne = 0.001
    steps: PositiveCount = 30
    lr: Positive = 0.01

    def __post_init__(self) -> None:
        if self.final_epsilon > self.epsilon:
            raise ValueError(f"final_epsilon = {self.final_epsilon} exceeds epsilon")

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        inputs, rng = scene.data(*scene.members).inputs, scene.keys.rng("generator")
        self._centre, self._spread = inputs.mean(), inputs.std()
        self._pixels = PixelRange(scene)
        channels, height, width = scene.image_shape()
        shapes = [(_WIDTH, channels, 3, 3), (_WIDTH, _WIDTH, 3, 3), (channels, _WIDTH, 3, 3)]
        kernels = [inputs.new_tensor(rng.normal(0, prod(s[1:]) ** -0.5, s)) for s in shapes]
        offsets = inputs.new_zeros(channels, height, width)
        self.state.update(generator=[*kernels, offsets], epsilon=self.epsilon)

    def learn(self, weights: Tensor, data: Split, rng: np.random.Generator) -> None:
        state = self.state
        if "round" in state:
            state["epsilon"] = max(self.final_epsilon, state["epsilon"] * (1 - self.decay))
        generator = [tensor.clone().requires_grad_() for tensor in state["generator"]]
        optimizer = torch.optim.Adam(generator, self.lr)
        for _ in range(self.steps):
            stamped = self._perturbed(draw_batch(data, rng).inputs, generator)
            optimizer.zero_grad()
            self.scene.model.loss(weights, self.as_target(stamped)).backward()
            optimizer.step()
        state["generator"] = [tensor.detach() for tensor in generator]

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return self._perturbed(inputs, self.state["generator"])

    def _perturbed(self, images: Tensor, generator: Sequence[Tensor]) -> Tensor:
        first, second, last, offsets = generator
        code = conv2d((images - self._centre) / self._spread, first, stride=2, padding=1).relu()
        code = conv2d(code, second, stride=2, padding=1).relu()
        # The offsets stand in for a bottleneck that spans the image, and so knows each position.
        noise = (interpolate(conv2d(code, last, padding=1), images.shape[2:]) + offsets).tanh()
        perturbed = images + self.state["epsilon"] * self._spread * noise
        return self._pixels.clamped(perturbed)
