"""The second half of a round: models are sent, attackers replace theirs, and each node combines."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from byzlab.core.matrices import empty_matrix, fill_rows, take_rows
from byzlab.core.tasks import Task
from byzlab.core.updates import Crafted, Updates
from byzlab.gossip.defences import Judgements, NodeDefences, NodeRound
from byzlab.gossip.forging import Forger
from byzlab.gossip.inboxes import Inboxes, NodeGroup
from byzlab.protocol.costs import finished_at
from byzlab.protocol.neighbourhoods import Neighbourhoods
from byzlab.topology.mixing import Mixing
from byzlab.topology.network import Network
from byzlab.topology.receivers import Receiver, SentModels


class Exchange:
    """`starts` and `updates` have a row for each node that is present; `table` has spares too."""

    def __init__(
        self,
        network: Network,
        defences: NodeDefences,
        forger: Forger,
        tasks: Mapping[int, Task],
        starts: Tensor,
        updates: Updates,
        table: Tensor,
        judgements: Judgements,
    ) -> None:
        self._defences, self._forger, self._judgements = defences, forger, judgements
        self._tasks, self._starts, self._deltas = tasks, starts, updates.deltas
        self._table, models = table, torch.add(starts, updates.deltas, out=table[: len(starts)])
        self.is_sound = replace(updates, deltas=models).well_formed()
        self._sent = SentModels(network, models.copy_(starts) if defences.mixes_first else models)
        self._reported = forger.as_reported(updates, tasks)
        self.buffers = {name: values.clone() for name, values in updates.buffers.items()}
        self.seconds = 0.0  # that the rules have taken

    def mix(self, mixing: Mixing, groups: Iterable[NodeGroup]) -> Tensor:
        """Every node's next weights."""
        targets = self._forger.targets(mixing)
        weights = empty_matrix(len(self._starts), self._starts)
        for group in groups:
            inboxes = Inboxes(group, self._table, self._starts, self._reported, self.is_sound)
            waiting = targets.intersection(group.nodes.tolist())
            if waiting and self._forger.forges_together:
                self._forger.forge_together(inboxes, waiting)
                waiting = set()
            if not group.is_honest:
                models = self._follow(inboxes)
            elif self._defences.stacks(group):
                models = self._together(inboxes, waiting)
            else:
                models = self._one_by_one(inboxes, waiting)
            fill_rows(weights, group.own_rows, models)
        return weights.add_(self._deltas) if self._defences.mixes_first else weights

    def _together(self, inboxes: Inboxes, targets: set[int]) -> Tensor:
        nodes = inboxes.group.nodes.tolist()
        for at, node in enumerate(nodes):
            if node in targets:
                updates, turn = inboxes.of(at), self._turn(inboxes.group, at)
                for senders, rows in self._attack(updates, turn):
                    inboxes.replace(at, senders, rows + turn.task.start.weights)
                inboxes.sizes[at] = updates.sizes
        if not inboxes.are_sound():
            return self._one_by_one(inboxes, set())
        tasks = [self._tasks[node] for node in nodes]
        with self._timed():
            return self._defences.step_together(inboxes, tasks, self._judgements)

    def _one_by_one(self, inboxes: Inboxes, targets: set[int]) -> Tensor:
        group, models = inboxes.group, []
        for at, node in enumerate(group.nodes.tolist()):
            updates, turn = inboxes.of(at), self._turn(group, at)
            if node in targets:
                self._attack(updates, turn)
            with self._timed():
                step, buffers = self._defences.step(
                    updates, turn, group.entries[at], self._judgements
                )
            models.append(turn.task.start.weights + step)
            for name, values in buffers.items():
                self.buffers[name][group.own_rows[at]] = values
        return torch.stack(models)

    def _follow(self, inboxes: Inboxes) -> Tensor:
        """Attackers' nodes follow their neighbours by ordinary gossip, so that they can train."""
        group = inboxes.group
        if inboxes.are_sound():
            shown = inboxes.table, inboxes.index, group.own, group.weights, inboxes.sizes
            return Neighbourhoods(*shown, f=0, round=0).moved(group.weights)
        rows = (inboxes.of(at).deltas.nan_to_num_(0.0, 0.0, 0.0) for at in range(len(group.own)))
        steps = [own.new_tensor(w) @ own for w, own in zip(group.weights, rows, strict=True)]
        return take_rows(self._starts, group.own_rows) + torch.stack(steps)

    def _attack(self, updates: Updates, turn: NodeRound) -> Crafted:
        receiver = Receiver(turn.task.client, turn.task.start, self._sent)
        return self._forger.forge(updates, receiver, self._tasks, self._defences.understudy(turn))

    def _turn(self, group: NodeGroup, at: int) -> NodeRound:
        delta = self._deltas[int(group.own_rows[at])]
        return NodeRound(self._tasks[int(group.nodes[at])], group.f, delta)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = finished_at(self._table)
        yield
        self.seconds += finished_at(self._table) - started
