"""Who attacks, how and when."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
from torch import Tensor

from byzlab.algorithms.cohort import Trainer
from byzlab.config.components import Node, parameters_of
from byzlab.core.layout import ModelState
from byzlab.core.matrices import fill_rows
from byzlab.core.randomness import Keys
from byzlab.core.reach import Lent
from byzlab.core.run_length import RunLength
from byzlab.core.tasks import Task
from byzlab.core.updates import Crafted, Updates
from byzlab.data.dataset import Split
from byzlab.engines.workload import Workload
from byzlab.errors import Illegal, InputError
from byzlab.protocol.neighbourhoods import Neighbourhoods
from byzlab.protocol.understudy import Understudy
from byzlab.topology.receivers import Receiver

from ..base import Attack, Repairing, Reporting, Scene, Sees, View, unchanged
from .memories import Memories
from .receivers import Receivers
from .scenario import Group, read_groups
from .shortcuts import takes_receivers


class Adversary(Lent):
    """Assigns attacks to clients, and applies their hooks on the population's behalf."""

    _receiver: Receiver | None = None

    def __init__(
        self,
        attack: Node,
        scenario: Node,
        num_byzantine: int,
        workload: Workload,
        keys: Keys,
        length: RunLength,
        placed: Sequence[int] | None = None,
        repair: Repairing | None = None,
    ) -> None:
        data = workload.data
        class_counts = data.class_counts if data.dataset.has_classes else None
        # `num_byzantine` is what the defence is told, unless f is set.
        self.groups, self.num_byzantine = read_groups(
            attack,
            scenario,
            num_byzantine,
            data.num_clients,
            keys,
            data.fakes,
            class_counts,
            placed,
        )
        self.log: dict[str, Any] = {}  # what the attacks noted in the latest round
        self._keys, self._data = keys, data
        self._train: Trainer | None = None
        self._has_private_layers = workload.with_private is not None
        self._is_scenario = bool(parameters_of(scenario))
        self._function = workload.function()
        self._observed: tuple[int, ModelState] | None = None  # the latest round, and its model
        self._group_of = {client: group for group in self.groups for client in group.members}
        for group in self.groups:
            where = f"scenario.{group.name}" if self._is_scenario else f"attack={group.name}"
            members = sorted(group.members)
            known = repair if group.attack.sees >= Sees.DEFENCE else None
            usual = workload.default_instruction
            lent = self._function, data, keys, self._train_aside, length, known, usual
            scene = Scene(data.dataset, workload.layout, data.num_clients, members, *lent)
            group.attack.scene = scene
            try:
                group.attack.prepare(scene)
            except ValueError as error:
                hidden = " (it can't reach private layers)" * self._has_private_layers
                raise Illegal(f"{where}: {error}{hidden}") from error
        self.success_sets()  # An empty one fails before any training.

    @property
    def rehearses(self) -> bool:
        return any(group.attack.sees >= Sees.DEFENCE for group in self.groups)

    def memories(self, federations: int) -> Memories:
        """For a run whose clients are divided among so many servers."""
        return Memories(self, federations)

    def borrow_training(self, train: Trainer) -> None:
        """Store a way to train that changes nothing of the run's."""
        self._train = train

    @property
    def roles(self) -> dict[int, str]:
        """The group of each client that is in one."""
        return {client: self._group_of[client].name for client in sorted(self._group_of)}

    @property
    def byzantine(self) -> list[int]:
        return sorted(c for c, group in self._group_of.items() if group.attack.malicious)

    def active_in(self, round_number: int) -> set[int]:
        """The members of every group that is on, malicious or not."""
        return {client for group in self._active(round_number) for client in group.members}

    def attackers_in(self, round_number: int) -> set[int]:
        active = self._active(round_number)
        return {client for group in active if group.attack.malicious for client in group.members}

    @property
    def targeted(self) -> list[Group]:
        """The groups that may have a success set."""
        return [g for g in self.groups if type(g.attack).success_set is not Attack.success_set]

    def success_sets(self) -> dict[str, Split]:
        sets = {}
        for group in self.targeted:
            if (split := group.attack.success_set()) is not None:
                if not len(split):
                    raise InputError(f"{group.name} has no test sample to measure its success on")
                sets[group.name] = split
        return sets

    def success(self, ids: Sequence[int], model: ModelState) -> np.ndarray:
        """The success rate of each client's attack on this model; NaN if it has no target."""
        function = self._function
        rates = {
            name: function.objective.success(function.outputs(model, s.inputs.detach()), s.labels)
            for name, s in self.success_sets().items()
        }
        return np.array([rates.get(self._group_of[client].name, np.nan) for client in ids])

    def observe(
        self,
        round_number: int,
        model: ModelState,
        private_layers: Callable[[int], Mapping[str, Tensor]] = lambda client: {},
    ) -> None:
        """Show the attacks the round's global model, with the first attacker's private layers."""
        private = private_layers(min(self._group_of, default=0))
        self._observed, self._function.buffers = (round_number, model), {**model.buffers, **private}
        for group in self.groups:
            group.attack.observe_model(round_number, model.weights)

    def alter_tasks(self, round_number: int, tasks: Sequence[Task]) -> dict[int, Task]:
        """The tasks that need training, by row, as the attackers will really run them."""
        if tasks and (self._observed is None or self._observed[0] != round_number):
            self.observe(round_number, tasks[0].start)
        groups = [self._acting_group(task.client, round_number) for task in tasks]
        has_honest = any(g is None or (g.attack.trains and not g.attack.malicious) for g in groups)
        altered = {}
        for row, (task, group) in enumerate(zip(tasks, groups, strict=True)):
            if group is None:
                altered[row] = task
            elif group.attack.trains or not has_honest or self._trains_anyway(task.client):
                altered[row] = group.attack.alter_task(task)
        return altered

    def facing(self, round_number: int, receiver: Receiver, attacks: Mapping[str, Attack]) -> Self:
        """One whose `craft` writes one node's messages, for the groups that `attacks` names."""
        other = copy(self)
        other.groups = [
            replace(g, attack=attacks[g.name]) for g in self.groups if g.name in attacks
        ]
        other._receiver, other._observed = receiver, (round_number, receiver.start)
        return other

    def craft(
        self,
        round_number: int,
        updates: Updates,
        as_reported: Reporting = unchanged,
        understudy: Callable[[], Understudy] | None = None,
    ) -> Crafted:
        """Overwrite the attackers' rows, in the order of `_wave`. Ties are written together.

        `as_reported` applies the false reports, for attacks that simulate the defence.
        """
        self.log, device, written = {}, updates.deltas.device, []
        for _, wave in groupby(sorted(self._active(round_number), key=_wave), key=_wave):
            crafted = []
            for group in wave:
                shift = self._shift(group)
                for view in self._views(group, round_number, updates, as_reported, understudy):
                    ids = view.ids[0], round_number, *view._addressee
                    self._keys.seed_global_generators(device, "global", *ids)
                    if (rows := group.attack.craft(view)) is not None:
                        rows = view._checked(rows)
                        crafted.append((view._rows, rows if shift is None else rows - shift))
                    self._craft_payload(group.attack, view, updates)
                    self.log |= self._named(group, view.log)
            for positions, rows in crafted:
                fill_rows(updates.deltas, positions, rows)
            written += crafted
        return written

    @cached_property
    def crafts_together(self) -> bool:
        """On a graph, whether `craft_together` gives what `craft` would for each receiver."""
        return len(self.groups) == 1 and takes_receivers(self.groups[0].attack)

    def craft_together(
        self,
        honest: Neighbourhoods,
        nodes: list[int],
        attackers: tuple[np.ndarray, np.ndarray, np.ndarray],
        starts: Callable[[], Tensor],
    ) -> Tensor:
        """The models that k nodes get from a attackers: `[k, a, d]`, or `[k, 1, d]` for all.

        `attackers` are their `[k, a]` ids, rows and weights, and `starts` gives the nodes' models.
        """
        [group] = self.groups
        origins = None if group.aim.reference == "origin" else starts()[:, None]
        view: Any = Receivers(honest, nodes, *attackers, self._keys, origins)
        rows = group.attack.craft(view)
        assert rows is not None
        self.log = self._named(group, view.log)
        return rows if origins is None else rows.add_(origins)

    def reported_size(self, round_number: int, client: int, size: float) -> float:
        if client in self._data.fakes:  # It claims to be a typical client.
            size = self._typical_size
        group = self._acting_group(client, round_number)
        return size if group is None else group.attack.report_size(size) * group.lies.size_factor

    def reported_loss(self, round_number: int, client: int, loss: float) -> float:
        group = self._acting_group(client, round_number)
        return loss if group is None else group.attack.report_loss(loss) * group.lies.loss_factor

    def reported_validation(
        self, round_number: int, author: int | None, client: int, losses: np.ndarray
    ) -> np.ndarray:
        if (group := self._acting_group(client, round_number)) is None:
            return losses
        sign = 0 if author is None else -1 if author in self.attackers_in(round_number) else 1
        return group.attack.report_validation(losses, author) + sign * group.lies.validation_shift

    def state_dict(self) -> dict[str, Any]:
        return {group.name: group.attack.state_dict() for group in self.groups}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for group in self.groups:
            group.attack.load_state_dict(state[group.name])

    @cached_property
    def _typical_size(self) -> float:
        return float(np.median([len(s) for s in self._data.shards[: self._data.fakes.start]]))

    def _trains_anyway(self, client: int) -> bool:
        """An attack that runs the model needs private layers that have been trained."""
        return self._has_private_layers and client not in self._data.fakes

    def _train_aside(self, tasks: Sequence[Task]) -> Tensor:
        if self._train is None:
            raise InputError("scene.train works once the run has begun, and so not in prepare")
        updates = Updates.blank(range(len(tasks)), tasks[0].start)
        self._train(dict(enumerate(tasks)), updates)
        return updates.deltas

    def _craft_payload(self, attack: Attack, view: View, updates: Updates) -> None:
        if payload := {name: values[view._index] for name, values in updates.payloads.items()}:
            attack.craft_payload(view, payload)
            for name, values in updates.payloads.items():
                values[view._index] = payload[name]

    def _views(
        self,
        group: Group,
        round_number: int,
        updates: Updates,
        as_reported: Reporting,
        understudy: Callable[[], Understudy] | None,
    ) -> Iterator[View]:
        ids, attackers = updates.ids.tolist(), self.attackers_in(round_number)
        rows = [row for row, client in enumerate(ids) if client in group.members]
        if not rows:
            return
        honest = np.array(
            [row for row, client in enumerate(ids) if client not in attackers] or rows
        )
        model = None if self._observed is None else self._observed[1]
        if model is not None and (shift := self._shift(group)) is not None:
            updates = replace(updates, deltas=updates.deltas + shift)
            model = ModelState(shift.new_zeros(shift.shape), model.buffers)
        for part in [[row] for row in rows] if group.attack.sees == Sees.OWN_DATA else [rows]:
            shown = group.attack, updates, np.array(part), honest, model
            yield View(
                round_number, self._keys, *shown, {}, understudy, as_reported, self._receiver
            )

    def _named(self, group: Group, log: Mapping[str, Any]) -> dict[str, Any]:
        prefix = f"{group.name}." if self._is_scenario else ""
        return {prefix + key: value for key, value in log.items()}

    def _shift(self, group: Group) -> Tensor | None:
        """What turns a receiver's rows into whole models, for an attack that works on those."""
        if self._receiver is None or group.aim.reference != "origin":
            return None
        return self._receiver.start.weights

    def _active(self, round_number: int) -> Iterator[Group]:
        return (group for group in self.groups if group.timing.covers(round_number))

    def _acting_group(self, client: int, round_number: int) -> Group | None:
        group = self._group_of.get(client)
        return group if group is not None and group.timing.covers(round_number) else None


def _wave(group: Group) -> tuple[bool, bool]:
    """Benign groups go first, and adaptive attacks last, so they see what the rest send."""
    return group.attack.malicious, group.attack.sees == Sees.DEFENCE
