"""A backdoor of three parts, each of which is an `Attack` that uses only some of the hooks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from byzlab.config.components import Node, build
from byzlab.config.ranges import Count, Positive, PositiveCount, Share
from byzlab.core.layout import Payload
from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from ..base import Attack, Scene, View
from .model_replacement import with_effort


class Composed(Attack):
    """Each hook goes through the trigger, the training and the sending, in that order.

    A part whose constructor names `target` or `poison_share` is given it. `epochs` or `steps`, and
    `lr`, replace what the server asks for; the parts still see the server's instruction.
    """

    measures_unpoisoned = True

    def __init__(
        self,
        trigger: Node,
        training: Node,
        sending: Node,
        target: Count = 0,
        poison_share: Share = 0.5,
        epochs: PositiveCount | None = None,
        lr: Positive | None = None,
        steps: PositiveCount | None = None,
    ) -> None:
        if epochs and steps:
            raise ValueError("set epochs or steps, not both")
        self.epochs, self.steps, self.lr = epochs, steps, lr
        self.parts: dict[str, Attack] = {}
        for role, node in {"trigger": trigger, "training": training, "sending": sending}.items():
            part = build(node, f"attack.{role}", target=target, poison_share=poison_share)
            if not isinstance(part, Attack):
                raise ValueError(f"its {role}, {node['_target_']}, must subclass attacks.Attack")
            self.parts[role] = part
        self.sees = max(part.sees for part in self.parts.values())

    def prepare(self, scene: Scene) -> None:
        for part in self.parts.values():
            part.scene = scene
            part.prepare(scene)

    def observe_model(self, round_number: int, weights: Tensor) -> None:
        for part in self.parts.values():
            part.observe_model(round_number, weights)

    def alter_task(self, task: Task) -> Task:
        for part in self.parts.values():
            task = part.alter_task(task)
        return with_effort(task, self.epochs, self.lr, self.steps)

    def craft(self, view: View) -> Tensor:
        for part in self.parts.values():
            if (rows := part.craft(view)) is not None:
                view.own.copy_(view._checked(rows))  # The next part finds them there.
        return view.own

    def craft_payload(self, view: View, payload: Payload) -> None:
        for part in self.parts.values():
            part.craft_payload(view, payload)

    def report_size(self, size: float) -> float:
        for part in self.parts.values():
            size = part.report_size(size)
        return size

    def report_loss(self, loss: float) -> float:
        for part in self.parts.values():
            loss = part.report_loss(loss)
        return loss

    def report_validation(self, losses: np.ndarray, author: int | None) -> np.ndarray:
        for part in self.parts.values():
            losses = part.report_validation(losses, author)
        return losses

    def success_set(self) -> Split | None:
        return self.parts["trigger"].success_set()

    def state_dict(self) -> dict[str, Any]:
        return {role: part.state_dict() for role, part in self.parts.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for role, part in self.parts.items():
            part.load_state_dict(state[role])
