"""The second half of a round: models are sent, attackers replace theirs, and each node combines."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from byzlab.core.matrices import empty_matrix
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates
from byzlab.gossip.defences import Judgements, NodeDefences, NodeRound
from byzlab.gossip.forging import Forger
from byzlab.gossip.inboxes import Inboxes, NodeGroup
from byzlab.protocol.costs import finished_at
from byzlab.topology.mixing import Mixing
from byzlab.topology.network import Network
from byzlab.topology.receivers import Receiver, SentModels


class Exchange:
    """`starts` and `updates` have a row for each node that is present."""

    def __init__(
        self,
        network: Network,
        defences: NodeDefences,
        forger: Forger,
        tasks: Mapping[int, Task],
        starts: Tensor,
        updates: Updates,
        judgements: Judgements,
    ) -> None:
        self._defences, self._forger, self._judgements = defences, forger, judgements
        self._tasks, self._starts, self._deltas = tasks, starts, updates.deltas
        self._trained = torch.add(starts, updates.deltas, out=empty_matrix(len(starts), starts))
        self._sent = SentModels(network, starts if defences.mixes_first else self._trained)
        self._reported = forger.as_reported(updates, tasks)
        self.is_sound = replace(updates, deltas=self._trained).well_formed()
        self.buffers = {name: values.clone() for name, values in updates.buffers.items()}
        self.seconds = 0.0  # that the rules have taken

    def mix(self, mixing: Mixing, groups: Iterable[NodeGroup]) -> Tensor:
        """Every node's next weights."""
        targets, mixes_first = self._forger.targets(mixing), self._defences.mixes_first
        weights = empty_matrix(len(self._starts), self._starts)
        for group in groups:
            is_attacked = not targets.isdisjoint(group.nodes.tolist())
            # Stacked rules need no particular origin, and save a pass if it is the node's own row.
            is_centred = (
                not is_attacked
                and self._defences.stacks(group)
                and bool(self.is_sound[group.rows].all())
            )
            origins = self._sent.models if is_centred else self._starts
            inboxes = Inboxes(group, self._sent.models, origins, self._reported, self.is_sound)
            if is_attacked:
                self._attack(inboxes, targets)
            steps = self._steps(inboxes, is_centred) if group.is_honest else _plain_steps(inboxes)
            group.write_sums(self._trained if mixes_first else origins, steps, out=weights)
        return weights

    def _attack(self, inboxes: Inboxes, targets: set[int]) -> None:
        for at, node in enumerate(inboxes.group.nodes.tolist()):
            if node in targets:
                turn = self._turn(inboxes.group, at)
                receiver, understudy = (
                    Receiver(node, turn.task.start, self._sent),
                    self._defences.understudy(turn),
                )
                self._forger.forge(inboxes.of(at), receiver, self._tasks, understudy)
        inboxes.check_again()

    def _steps(self, inboxes: Inboxes, is_centred: bool) -> Tensor:
        group, started = inboxes.group, finished_at(inboxes.rows)
        tasks = [self._tasks[node] for node in group.nodes.tolist()]
        if self._defences.stacks(group) and inboxes.is_sound.all():
            steps = self._defences.step_together(inboxes, tasks, is_centred, self._judgements)
        else:
            turns = (self._turn(group, at) for at in range(len(tasks)))
            steps = self._defences.step_each(inboxes, turns, self._judgements, self.buffers)
        self.seconds += finished_at(steps) - started
        return steps

    def _turn(self, group: NodeGroup, at: int) -> NodeRound:
        delta = self._deltas[int(group.rows[at, group.own[at]])]
        return NodeRound(self._tasks[int(group.nodes[at])], group.f, delta)


def _plain_steps(inboxes: Inboxes) -> Tensor:
    """Attackers' nodes follow their neighbours by ordinary gossip, so that they can train."""
    rows = inboxes.rows if inboxes.is_sound.all() else inboxes.rows.nan_to_num(0.0, 0.0, 0.0)
    return rows.new_tensor(inboxes.group.weights)[:, None].bmm(rows)[:, 0]
