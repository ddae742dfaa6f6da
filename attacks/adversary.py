"""Who attacks, how and when."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from attacks.base import Attack, Scene, View
from byzlab.config.components import Node, build, call
from byzlab.config.ranges import PositiveCount
from byzlab.core.randomness import Keys
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates
from byzlab.data.dataset import Split
from byzlab.engines.workload import Workload
from byzlab.errors import InputError

_TIMING_KEYS = ("start", "stop", "on_rounds", "off_rounds")


@dataclass(frozen=True)
class Timing:
    start: PositiveCount = 1
    stop: PositiveCount | None = None  # the last round
    on_rounds: PositiveCount | None = None
    off_rounds: PositiveCount | None = None

    def __post_init__(self) -> None:
        if self.stop is not None and self.stop < self.start:
            raise ValueError(f"stop = {self.stop} comes before start = {self.start}")
        if (self.on_rounds is None) != (self.off_rounds is None):
            raise ValueError("on_rounds and off_rounds must be set together")

    def covers(self, round_number: int) -> bool:
        if round_number < self.start or (self.stop is not None and round_number > self.stop):
            return False
        if self.on_rounds is None or self.off_rounds is None:
            return True
        return (round_number - self.start) % (self.on_rounds + self.off_rounds) < self.on_rounds


@dataclass(frozen=True)
class Group:
    name: str
    attack: Attack
    members: frozenset[int]
    timing: Timing


class Adversary:
    """Assigns attacks to clients, and applies their hooks on the population's behalf."""

    def __init__(
        self, attack: Node, scenario: Node, num_byzantine: int, workload: Workload, keys: Keys
    ) -> None:
        self._keys = keys
        self.num_byzantine = num_byzantine  # what the defence is told, unless f is set
        self.log: dict[str, Any] = {}  # what the attacks noted in the latest round
        self.groups: list[Group] = []
        num_clients = workload.data.num_clients
        if num_byzantine > num_clients:
            raise InputError(f"num_byzantine = {num_byzantine} exceeds the {num_clients} clients")
        timing = call(Timing, {key: attack[key] for key in _TIMING_KEYS}, "attack")
        node = {key: value for key, value in attack.items() if key not in _TIMING_KEYS}
        if "_target_" not in node:
            if timing != Timing() or set(node) != {"name"}:
                raise InputError("attack=none takes no settings")
            return
        built = build(node, "attack")
        if num_byzantine == 0:
            raise InputError(f"attack={node['name']} has no attackers: set num_byzantine above 0")
        members = sorted(keys.rng("attackers").permutation(num_clients)[:num_byzantine].tolist())
        built.prepare(Scene(workload.data.dataset, workload.layout, num_clients, members))
        self.groups.append(Group(node["name"], built, frozenset(members), timing))

    def watch_defence(self, rehearse: Callable[[Updates], Tensor]) -> None:
        """Receive the way to ask what the defence would answer, which leaves it untouched."""
        self._rehearse = rehearse

    @property
    def roles(self) -> dict[int, str]:
        """The group of each client that is in one."""
        return {client: group.name for group in self.groups for client in sorted(group.members)}

    @property
    def byzantine(self) -> list[int]:
        return sorted(c for group in self.groups if group.attack.malicious for c in group.members)

    def attackers_in(self, round_number: int) -> set[int]:
        active = self._active(round_number)
        return {client for group in active if group.attack.malicious for client in group.members}

    def success_sets(self) -> dict[str, Split]:
        sets = {group.name: group.attack.success_set() for group in self.groups}
        return {name: split for name, split in sets.items() if split is not None}

    def alter_tasks(self, round_number: int, tasks: Sequence[Task]) -> dict[int, Task]:
        """The tasks that need training, by row, as the attackers will really run them."""
        has_honest = not {task.client for task in tasks} <= self.attackers_in(round_number)
        altered = {}
        for row, task in enumerate(tasks):
            attack = self._attack_of(task.client, round_number)
            if attack is None:
                altered[row] = task
            elif attack.trains or not has_honest:
                altered[row] = attack.alter_task(task)
        return altered

    def craft(self, round_number: int, updates: Updates) -> None:
        """Overwrite the attackers' rows."""
        self.log = {}
        is_attacker = np.isin(updates.ids, list(self.attackers_in(round_number)))
        for group in self._active(round_number):
            rows = np.flatnonzero(np.isin(updates.ids, list(group.members)))
            if len(rows):
                honest = rows if is_attacker.all() else np.flatnonzero(~is_attacker)
                view = View(round_number, self._keys, updates, rows, honest)
                if (crafted := group.attack.craft(view)) is not None:
                    updates.deltas[rows] = crafted
                self.log |= view.log

    def reported_size(self, round_number: int, client: int, size: float) -> float:
        attack = self._attack_of(client, round_number)
        return size if attack is None else attack.report_size(size)

    def reported_loss(self, round_number: int, client: int, loss: float) -> float:
        attack = self._attack_of(client, round_number)
        return loss if attack is None else attack.report_loss(loss)

    def state_dict(self) -> dict[str, Any]:
        return {group.name: group.attack.state_dict() for group in self.groups}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for group in self.groups:
            group.attack.load_state_dict(state[group.name])

    def _active(self, round_number: int) -> Iterator[Group]:
        return (group for group in self.groups if group.timing.covers(round_number))

    def _attack_of(self, client: int, round_number: int) -> Attack | None:
        return next((g.attack for g in self._active(round_number) if client in g.members), None)
