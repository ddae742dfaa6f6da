"""The distributed backdoor.

Xie, Huang, Chen and Li, "DBA: Distributed Backdoor Attacks against Federated Learning",
ICLR 2020.
"""

from dataclasses import dataclass
from itertools import cycle

from torch import Tensor

from byzlab.config.ranges import Count, Positive, PositiveCount
from byzlab.core.tasks import Task

from ..backdoor import Box, Boxes
from ..base import Scene, View
from .trigger import Trigger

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
    """The bars, split into sets that the members take in turn."""
    hands = min(len(bars), len(scene.members))
    return [bars[hand::hands] for hand in range(hands)]


@dataclass(eq=False)
class Dba(Trigger):
    """The trigger is four bars, two by two. Each attacker trains on one, and success needs all.

    The bars are `width` pixels long, `gap` apart and `shift` from the top left corner. Fewer
    than four attackers share all four out. Each sends `scale` times its update.
    """

    width: PositiveCount | None = None
    gap: Count = 2
    shift: Count = 0
    scale: Positive = 1.0

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        bars = four_bars(scene, self.width, self.gap, self.shift)
        self._stamps: dict[int | None, Boxes] = {None: Boxes(scene, bars)}
        hands = cycle([Boxes(scene, hand) for hand in hands_of(scene, bars)])
        self._stamps.update(zip(scene.members, hands, strict=False))

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return self._stamps[client].stamp(inputs)

    def alter_task(self, task: Task) -> Task:
        return self.with_own_stamp(task)

    def craft(self, view: View) -> Tensor:
        return view.own * self.scale
