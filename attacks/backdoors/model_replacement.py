"""Model replacement.

Bagdasaryan, Veit, Hua, Estrin and Shmatikov, "How To Backdoor Federated Learning", AISTATS 2020.
"""

from dataclasses import dataclass, replace

from torch import Tensor

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.core.tasks import Task

from ..backdoor import Backdoor
from ..base import Attack, Sees, View


def with_effort(task: Task, epochs: int | None, lr: float | None, steps: int | None = None) -> Task:
    """Replace the server's epochs, rate or steps with any that are given."""
    instruction = replace(task.instruction, lr=lr or task.instruction.lr)
    if epochs or steps:
        instruction = replace(instruction, epochs=epochs or 1, steps=steps, minibatch=None)
    return replace(task, instruction=instruction)


@dataclass(eq=False)
class Scaled(Attack):
    """Multiplies its update by `boost`, so that it survives averaging.

    By default that is n / m for m attackers in a cohort of n, which makes an equally weighted
    mean their average update plus the honest ones' share.
    """

    sees = Sees.COLLUDERS

    boost: Positive | None = None

    def craft(self, view: View) -> Tensor:
        boost = view.log["boost"] = self.boost or view.n / len(view.ids)
        return view.own * boost


@dataclass(eq=False)
class ModelReplacement(Scaled, Backdoor):
    """A pixel backdoor, scaled. `epochs` and `lr`, when set, replace what the server asks for."""

    epochs: PositiveCount | None = None
    lr: Positive | None = None

    def alter_task(self, task: Task) -> Task:
        return with_effort(super().alter_task(task), self.epochs, self.lr)
