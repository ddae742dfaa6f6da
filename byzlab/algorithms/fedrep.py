"""FedRep.

Collins, Hassani, Mokhtari and Shakkottai, "Exploiting Shared Representations for Personalized
Federated Learning", ICML 2021.
"""

from dataclasses import replace

from torch import Tensor

from byzlab.algorithms.base import Personalised
from byzlab.algorithms.cohort import Cohort
from byzlab.config.ranges import PositiveCount
from byzlab.core.tasks import Task
from byzlab.engines.workload import Workload
from byzlab.errors import unknown


class FedRep(Personalised):
    """A client trains its private head with the body frozen, and then the body alone.

    The body gets the usual local training, and the head `head_passes` times as much. The head is
    the modules named in `head`, or else the output layer.
    """

    def __init__(
        self,
        head_passes: PositiveCount = 1,
        head: list[str | int] | None = None,
        floor: bool = True,
    ) -> None:
        self.head_passes, self.head, self.floor = head_passes, [*map(str, head or ())], floor

    def private_names(self, workload: Workload) -> list[str]:
        head = self.head or [n.rpartition(".")[0] for n in workload.traits.output_weights or ()]
        if not head:
            raise ValueError("the model's output layer can't be found: name it in algorithm.head")
        names = [*workload.layout.shapes, *workload.layout.buffer_names]
        inside = {m: [n for n in names if f"{n}.".startswith(m and f"{m}.")] for m in head}
        for module in (module for module in head if not inside[module]):
            raise unknown("layer with weights", module, {n.rpartition(".")[0] for n in names})
        return [name for module in head for name in inside[module]]

    def samples_processed(self, planned: int, held: int, round_number: int, is_first: bool) -> int:
        return (1 + self.head_passes) * planned

    def train_cohort(self, cohort: Cohort) -> Tensor:
        cohort.train_aside([self._of_head(task) for task in cohort.tasks])
        return cohort.train(frozen="private")

    def _of_head(self, task: Task) -> Task:
        how, times = task.instruction, self.head_passes
        longer = replace(how, epochs=how.epochs * times, steps=how.steps and how.steps * times)
        return replace(task, instruction=longer, frozen="shared")
