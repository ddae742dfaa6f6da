"""Model replacement.

Bagdasaryan, Veit, Hua, Estrin and Shmatikov, "How To Backdoor Federated Learning", AISTATS 2020.
"""

from dataclasses import dataclass, replace

from torch import Tensor

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.core.tasks import Task

from .backdoor import Backdoor
from .base import Sees, View


@dataclass(eq=False)
class ModelReplacement(Backdoor):
    """Trains a pixel backdoor, and multiplies its update by `boost` so that it outlasts a mean.

    By default that is n / m for m attackers in a cohort of n, which makes an equally weighted
    mean their average update plus the honest ones' share. `epochs` and `lr`, when set, replace
    what the server asks for.
    """

    sees = Sees.COLLUDERS

    boost: Positive | None = None
    epochs: PositiveCount | None = None
    lr: Positive | None = None

    def alter_task(self, task: Task) -> Task:
        instruction = replace(task.instruction, lr=self.lr or task.instruction.lr)
        if self.epochs is not None:
            instruction = replace(instruction, epochs=self.epochs, steps=None, minibatch=None)
        return replace(super().alter_task(task), instruction=instruction)

    def craft(self, view: View) -> Tensor:
        boost = view.log["boost"] = self.boost or view.n / len(view.ids)
        return view.own * boost
