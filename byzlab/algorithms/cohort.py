"""A round's clients together, as a local algorithm drives them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.layout import ModelState, Payload
from byzlab.core.matrices import finite_rows
from byzlab.core.reach import Lent
from byzlab.core.tasks import Instruction, Task
from byzlab.core.updates import Updates
from byzlab.engines.batches import Batches
from byzlab.engines.workload import Workload

Trainer = Callable[[Mapping[int, Task], Updates], None]
State = dict[str, Any]

_MOST_ACTIVATION_BYTES = 256 << 20  # of one client's step, beyond which its samples are split
_ANY_SIZE = 1 << 30


@dataclass
class Cohort(Lent):
    """Each list and matrix has an entry for each client. Training goes through the run's engine."""

    tasks: list[Task]  # as an attack has altered them
    states: list[State]  # kept from round to round, and checkpointed
    _updates: Updates  # which gets their losses, buffers and counts of samples
    _workload: Workload
    _locally: Trainer  # with the algorithm's hooks, and the clients' own optimisers
    _aside: Trainer  # with neither

    @property
    def round(self) -> int:
        return self.tasks[0].round

    @property
    def weights(self) -> Tensor:
        """`[d]`: the model that the first client was sent, as all were in a synchronous round."""
        return self.tasks[0].start.weights

    @property
    def payload(self) -> Payload:
        return self.tasks[0].start.payload

    @cached_property
    def shards(self) -> list[np.ndarray]:
        """The numbers of all its training samples. A fake client has none."""
        return [self._workload.data.shards[task.client] for task in self.tasks]

    @cached_property
    def batches(self) -> list[np.ndarray]:
        """The sample numbers of its first batch in this round."""
        return [own.steps[0] if own.steps else np.empty(0, np.int64) for own in self._plans]

    @property
    def samples_planned(self) -> np.ndarray:
        """What each client's instruction asks of it."""
        return np.array([own.samples_planned for own in self._plans])

    def train(self, **changes: Any) -> Tensor:
        """`[n, d]`: the deltas of its local training, with these fields of each task replaced."""
        updates, before = self._updates, self._updates.samples.copy()
        tasks = [replace(task, **changes) for task in self.tasks] if changes else self.tasks
        self._locally(dict(enumerate(tasks)), updates)
        updates.samples[:] += before
        return updates.deltas

    def train_aside(self, tasks: Sequence[Task]) -> list[ModelState]:
        """The models that these tasks end in, one for each client. Nothing of them is sent.

        They use new optimisers, and none of the algorithm's hooks.
        """
        trained = Updates.blank(range(len(tasks)), tasks[0].start)
        self._aside(dict(enumerate(tasks)), trained)
        self._updates.samples[:] += trained.samples
        return list(trained.trained_models(dict(enumerate(t.start for t in tasks))).values())

    def steps(self, samples: Sequence[np.ndarray], *points: Tensor) -> list[Tensor]:
        """`[n, d]` for each point: one step of SGD from there, on these samples of each client.

        A point is `[d]`, or `[n, d]` for one each. The first gives the round's loss and buffers.
        """
        n, most = len(self.tasks), _MOST_ACTIVATION_BYTES // self._workload.traits.activation_bytes
        starts = [self._starts(point) for point in points]
        sizes = np.array([*map(len, samples)])
        count = -(-sizes.max() // max(2, most)) or 1
        parts = [np.array_split(own, count) if count > 1 else [own] for own in samples]
        total: Any = 0
        losses = np.zeros(n)
        for part in zip(*parts, strict=True):
            tasks = [
                replace(task, start=own[row], samples=part[row], instruction=how)
                for own, (row, (task, how)) in product(starts, enumerate(self._one_step(part)))
            ]
            stepped = Updates.blank(range(len(tasks)), tasks[0].start)
            self._locally(dict(enumerate(tasks)), stepped)
            self._updates.samples[:] += stepped.samples.reshape(-1, n).sum(axis=0)
            deltas = stepped.deltas.view(len(points), n, -1)
            shares = np.array([*map(len, part)]) / np.maximum(1, sizes)
            losses += np.where(shares > 0, shares * stepped.losses[:n], 0)
            total = total + deltas * deltas.new_tensor(shares)[:, None] if count > 1 else deltas
        rows = np.flatnonzero(sizes)  # A client that is given no samples keeps what it had.
        self._updates.losses[rows] = losses[rows]
        for name, values in self._updates.buffers.items():
            index = torch.as_tensor(rows, device=values.device)
            values[index] = stepped.buffers[name][index]
        return list(total)

    def changes_since(self, name: str) -> Tensor:
        """`[n, d]`: its batch's step from the model, less that from the weights `state[name]`.

        A client that has no such weights yet gives the step on all its samples.
        """
        changes = torch.zeros_like(self._updates.deltas)
        is_new, nothing = [name not in state for state in self.states], self.shards[0][:0]
        if any(is_new):
            shards = [s if new else nothing for s, new in zip(self.shards, is_new, strict=True)]
            changes += self.steps(shards, self.weights)[0]
        if not all(is_new):
            batches = [nothing if new else b for b, new in zip(self.batches, is_new, strict=True)]
            here, there = self.steps(batches, self.weights, self.recall(name, self.weights))
            changes += here - there
        return changes

    def recall(self, name: str, default: Tensor | None = None) -> Tensor:
        """`[n, d]`: what `keep` stored. A client that has nothing gets `default`, or zeros."""
        return recalled(self.states, name, self.weights * 0 if default is None else default)

    def keep(self, name: str, rows: Tensor) -> None:
        """Store `[n, d]` rows in the states. A client whose row is not finite keeps its last."""
        keep(self.states, name, rows)

    @cached_property
    def _plans(self) -> list[Batches]:
        return [Batches(self._workload, task) for task in self.tasks]

    def _starts(self, point: Tensor) -> list[ModelState]:
        if point.ndim == 1:
            return [replace(self.tasks[0].start, weights=point)] * len(self.tasks)
        return [
            replace(task.start, weights=row) for task, row in zip(self.tasks, point, strict=True)
        ]

    def _one_step(self, samples: Sequence[np.ndarray]) -> list[tuple[Task, Instruction]]:
        """Clients stack best if their instructions name one batch size."""
        found = []
        for task, own in zip(self.tasks, samples, strict=True):
            how = task.instruction
            if how.steps != 1 or how.minibatch is not None or len(own) > how.batch_size:
                size = _ANY_SIZE if len(own) > how.batch_size else how.batch_size
                how = Instruction(how.lr, size, steps=1)
            found.append((task, how))
        return found


def recalled(states: Sequence[State], name: str, default: Tensor) -> Tensor:
    defaults = default.expand(len(states), -1)
    return torch.stack([s.get(name, row) for s, row in zip(states, defaults, strict=True)])


def keep(states: Sequence[State], name: str, rows: Tensor) -> None:
    for state, row, is_finite in zip(states, rows, finite_rows(rows), strict=True):
        if is_finite:
            state[name] = row.clone()  # A view would keep the whole matrix alive.
