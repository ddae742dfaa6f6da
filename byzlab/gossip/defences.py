"""The run's defence at each honest node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from byzlab.core.doubles import Double
from byzlab.core.history import History
from byzlab.core.layout import ModelState
from byzlab.core.matrices import take_rows
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates
from byzlab.engines.workload import Workload
from byzlab.errors import TooFewRows
from byzlab.gossip.inboxes import Inboxes, NodeGroup
from byzlab.gossip.replicas import Replica
from byzlab.gossip.stacking import can_stack
from byzlab.protocol.collection import Collection
from byzlab.protocol.judgement import Context, Outcome, Verdict
from byzlab.protocol.neighbourhoods import GraphNode, Neighbourhoods
from byzlab.protocol.optimizer import ServerOptimizer
from byzlab.protocol.plan import Plan
from byzlab.protocol.understudy import OpenRound, Understudy

if TYPE_CHECKING:
    from aggregators import Defence


@dataclass
class Judgements:
    """What the nodes' rules made of one round, filled in as they run."""

    weights: np.ndarray  # for each entry of the round's `Mixing`; NaN where a rule gave none
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # by entry
    dropped: set[int] = field(default_factory=set)  # senders of rows that were not finite
    skipped: dict[int, str] = field(default_factory=dict)  # why, by node
    logs: dict[int, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class NodeRound:
    """One node's part in one round."""

    task: Task
    f: int
    own_delta: Tensor | None  # of its local training, once that is done


class NodeDefences:
    """Each node has a copy of the defence and a history. Nothing here knows who attacks."""

    def __init__(
        self, defence: "Defence", nodes: list[int], plan: Plan, workload: Workload
    ) -> None:
        self._defence, self._plan, self._data = defence, plan, workload.data
        self._original, self._is_stacked = Double(defence), can_stack(defence)
        self.mixes_first, self.copies_rows = defence.needs.mixes_first, bool(defence.pre)
        # A rule that stacks has no state, so its nodes share it.
        own = [] if self._is_stacked else nodes
        self._replicas = {node: Replica(self._original) for node in own}
        self._histories = {
            node: History(plan.settings.window, defence.needs.histories) for node in own
        }

    def check(self, group: NodeGroup) -> None:
        """Raise `TooFewRows` unless the defence can work at these nodes."""
        n = group.senders.shape[1]
        try:
            self._defence.check(n, group.f)
        except TooFewRows as error:
            raise TooFewRows(
                f"at node {group.nodes[0]}, which has {n - 1} neighbours and its own model, {error}"
            ) from None

    def stacks(self, group: NodeGroup) -> bool:
        """Whether one call can serve these nodes, if all their rows are finite."""
        if not (self._is_stacked and group.is_honest) or self._plan.layout.buffer_names:
            return False
        try:
            self._defence.check(group.senders.shape[1], group.f)
        except TooFewRows:
            return False
        return True

    def broadcast(self, turn: NodeRound, judgements: Judgements) -> Tensor:
        """The weights that the node trains from."""
        node = turn.task.client
        context = self._context(turn, judgements.logs.setdefault(node, {}))
        with self._double(node).acting() as defence:
            return defence.broadcast(turn.task.start.weights, context)

    def step_together(self, inboxes: Inboxes, tasks: list[Task], judgements: Judgements) -> Tensor:
        """`[k, d]` models, from one call."""
        group, nodes = inboxes.group, list(map(self._node, tasks))
        table, index, starts = inboxes.table, inboxes.index, None
        if self.copies_rows:
            starts, index = inboxes.starts(), np.arange(index.size).reshape(index.shape)
            table = take_rows(table, inboxes.index).sub_(starts[:, None]).flatten(0, 1)
        shown = table, index, group.own, group.weights, inboxes.sizes, group.f, tasks[0].round
        rows, weights = self._defence.step_stack(Neighbourhoods(*shown, starts, nodes))
        if weights is not None:
            judgements.weights[group.entries] = weights
        return rows if starts is None else starts.add_(rows)

    def step(
        self, updates: Updates, turn: NodeRound, entries: np.ndarray, judgements: Judgements
    ) -> tuple[Tensor, Mapping[str, Tensor]]:
        """One node's step and buffers. With too few valid rows, it keeps its own model."""
        senders = updates.ids.tolist()
        if (outcome := self._outcome(updates, turn, judgements)) is None:
            judgements.dropped.update(updates.ids[~updates.well_formed()].tolist())
            return updates.deltas[senders.index(turn.task.client)].nan_to_num(0.0, 0.0, 0.0), {}
        judgements.dropped.update(outcome.dropped)
        if outcome.weights is not None:
            judgements.weights[entries] = [outcome.weights[sender] for sender in senders]
        if outcome.verdicts is not None:
            verdicts = map(outcome.verdicts.__getitem__, senders)
            judgements.verdicts.update(zip(entries.tolist(), verdicts, strict=True))
        return outcome.delta, outcome.buffers

    def understudy(self, turn: NodeRound) -> Callable[[], Understudy]:
        """For an attack to rehearse this node's round on."""

        def make() -> Understudy:
            plan, context, start = self._plan, self._context(turn, {}), turn.task.start
            if self.mixes_first and turn.own_delta is not None:
                start = ModelState(start.weights + turn.own_delta, start.buffers)
            optimizer = ServerOptimizer(plan.settings, plan.layout, start.weights)
            parts = Collection(), optimizer, lambda updates: updates, lambda n, draw: context
            rest = OpenRound(start, plan.length, context.keys, *parts)
            double: Double[Any] = self._double(turn.task.client)
            return Understudy(double, context.history, turn.task.round, rest)

        return make

    def state_dict(self) -> dict[str, Any]:
        return {
            str(node): {**replica.state_dict(), "history": self._histories[node].state_dict()}
            for node, replica in self._replicas.items()
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for node, replica in self._replicas.items():
            if own := state.get(str(node)):  # Before an edit, the rule may have had no state.
                replica.load_state_dict(own)
                self._histories[node].load_state_dict(own["history"])

    def _outcome(self, updates: Updates, turn: NodeRound, judgements: Judgements) -> Outcome | None:
        node = turn.task.client
        context = self._context(turn, judgements.logs.setdefault(node, {}))
        if self._original.has_users_code:
            self._plan.keys.seed_global_generators(
                updates.deltas.device, "node", node, turn.task.round
            )
        try:
            with self._double(node).acting() as defence:
                return defence.step(updates, context)
        except TooFewRows as error:
            judgements.skipped[node] = str(error)
            return None

    def _node(self, task: Task) -> GraphNode:
        return GraphNode(task.client, task.instruction.lr, self._plan.length)

    def _double(self, node: int) -> "Double[Defence]":
        return self._original if self._is_stacked else self._replicas[node].double

    def _context(self, turn: NodeRound, log: dict[str, Any]) -> Context:
        """A node's root set is drawn from its own samples, and its root update is its own."""
        plan, needs, node = self._plan, self._defence.needs, turn.task.client
        root_data = None
        if needs.root_size:
            drawn = plan.keys.rng("root set", node, turn.task.round).permutation(
                self._data.shards[node]
            )
            root_data = self._data.dataset.train.take(drawn[: needs.root_size])
        return Context(
            turn.task.round,
            turn.f,
            self._histories.get(node) or History(keep=()),
            plan.keys.branch("defence", node),
            turn.task.start.weights,
            plan.layout,
            turn.own_delta if needs.trains_root else None,
            drawn_by_size=True,  # so that a mean goes by the mixing weights alone
            model=plan.function and plan.function.with_buffers(turn.task.start.buffers),
            root_data=root_data,
            log=log,
            node=self._node(turn.task),
        )
