"""The distributed backdoor.

Xie, Huang, Chen and Li, "DBA: Distributed Backdoor Attacks against Federated Learning",
ICLR 2020.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from byzlab.config.ranges import Count, Positive, PositiveCount, Share
from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from .backdoor import Box, Trigger, mix_in
from .base import Attack, Scene, View

_PAPER_WIDTH = 4  # on MNIST


def four_bars(scene: Scene, width: int | None = None, gap: int = 2, shift: int = 0) -> list[Box]:
    room = (scene.image_shape()[2] - shift - gap) // 2
    width = width or max(1, min(_PAPER_WIDTH, room))
    return [
        (shift + row * (1 + gap), shift + column * (width + gap), 1, width)
        for row in range(2)
        for column in range(2)
    ]


def hands_of(scene: Scene, bars: list[Box]) -> list[list[Box]]:
    """The bars, shared out. The members take these hands in turn."""
    hands = min(len(bars), len(scene.members))
    return [bars[hand::hands] for hand in range(hands)]


class Dba(Attack):
    """The trigger is four bars, two by two. Each attacker trains on one, and success needs all.

    The bars are `width` pixels long, `gap` apart and `shift` from the top left corner. Fewer
    than four attackers share all four out. Each sends `scale` times its update.
    """

    def __init__(
        self,
        target: Count = 0,
        poison_share: Share = 0.5,
        width: PositiveCount | None = None,
        gap: Count = 2,
        shift: Count = 0,
        scale: Positive = 1.0,
    ) -> None:
        self.target, self.poison_share, self.scale = target, poison_share, scale
        self.width, self.gap, self.shift = width, gap, shift

    def prepare(self, scene: Scene) -> None:
        scene.check_class("target", self.target)
        bars = four_bars(scene, self.width, self.gap, self.shift)
        self._whole = Trigger(scene, bars)
        self._parts = [Trigger(scene, hand) for hand in hands_of(scene, bars)]

    def alter_task(self, task: Task) -> Task:
        part = self._parts[self.scene.members.index(task.client) % len(self._parts)]
        return replace(task, poison=partial(self._poison, part))

    def craft(self, view: View) -> Tensor:
        return view.own * self.scale

    def success_set(self) -> Split:
        return self._whole.stamp_others(self.scene.dataset.test, self.target)

    def _poison(
        self, part: Trigger, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        return mix_in(inputs, labels, part.stamp(inputs), self.target, self.poison_share, rng)
