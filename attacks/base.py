"""An attack's hooks, and what each of them is shown."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.layout import Layout
from byzlab.core.matrices import reduce_columns
from byzlab.core.randomness import Keys
from byzlab.core.state import Stateful
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates
from byzlab.data.dataset import Dataset, Split


class Sees(IntEnum):
    """An attack's knowledge. Each level includes those before it."""

    OWN_DATA = 0
    COLLUDERS = 1
    ALL_UPDATES = 2
    DEFENCE = 3


@dataclass(frozen=True)
class Scene:
    """What stays fixed throughout a run."""

    dataset: Dataset
    layout: Layout
    num_clients: int
    members: list[int]  # the clients that run this attack


@dataclass(frozen=True)
class View:
    """One round, as an attack sees it when it crafts its rows."""

    round: int
    keys: Keys
    _updates: Updates
    _rows: np.ndarray
    _honest_rows: np.ndarray
    log: dict[str, Any] = field(default_factory=dict)  # goes into rounds.jsonl

    @property
    def n(self) -> int:
        """The size of the cohort."""
        return len(self._updates)

    @property
    def ids(self) -> list[int]:
        """This attack's clients in the cohort."""
        return [int(client) for client in self._updates.ids[self._rows]]

    @cached_property
    def own(self) -> Tensor:
        """`[len(ids), d]`: what they trained."""
        return self._updates.deltas[self._rows]

    @cached_property
    def honest(self) -> Tensor:
        """The honest rows, or the attackers' own in a cohort that has no others."""
        return self._updates.deltas[self._honest_rows]

    def reduce_honest(self, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        """`reduce(self.honest)` for a column-wise function, without copying the matrix."""
        deltas = self._updates.deltas
        rows = torch.as_tensor(self._honest_rows, device=deltas.device)
        return reduce_columns(deltas, lambda block: reduce(block.index_select(0, rows)))

    def rng(self, client: int) -> np.random.Generator:
        return self.keys.rng("craft", client, self.round)


class Attack(Stateful):
    """Every hook is optional, and is called only in the rounds when the attack is on."""

    sees = Sees.OWN_DATA
    malicious = True
    trains = True  # False if `craft` ignores `view.own`, which saves training those clients

    def prepare(self, scene: Scene) -> None:
        """Called once before the run: the place to check parameters against the data."""
        self.scene = scene

    def alter_task(self, task: Task) -> Task:
        """Change how a client trains."""
        poisons = type(self).poison_batch is not Attack.poison_batch
        return replace(task, poison=self.poison_batch) if poisons else task

    def poison_batch(
        self, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """One client's batch, changed. Several threads may call it at once."""
        return inputs, labels

    def craft(self, view: View) -> Tensor | None:
        """The rows to send: `[len(view.ids), d]`, or `[d]` for all. None sends what was trained."""
        return None

    def report_size(self, size: float) -> float:
        return size

    def report_loss(self, loss: float) -> float:
        return loss

    def success_set(self) -> Split | None:
        """Test inputs with the labels that the attack wants for them, if it has a target."""
        return None
