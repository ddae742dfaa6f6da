"""`Gossip`: every node trains, sends its model to its neighbours, and combines what it receives."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.compiling import compiling
from byzlab.core.doubles import Double
from byzlab.core.layout import ModelState
from byzlab.core.matrices import empty_matrix, finite_rows
from byzlab.core.randomness import normal_like
from byzlab.core.reach import Lent
from byzlab.core.snapshots import snapshot
from byzlab.core.state import Checkpointed
from byzlab.core.tasks import Instruction, Task
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.gossip.defences import Judgements, NodeDefences, NodeRound
from byzlab.gossip.exchange import Exchange
from byzlab.gossip.forging import Forger
from byzlab.gossip.inboxes import NodeGroup, node_groups
from byzlab.instructions.base import Briefing, Policy
from byzlab.population import Population
from byzlab.protocol.costs import COST_NAMES, Costs
from byzlab.protocol.judgement import Outcome
from byzlab.protocol.plan import Plan, RoundReport
from byzlab.protocol.pool import Pool
from byzlab.topology.mixing import Mixing
from byzlab.topology.network import Network

if TYPE_CHECKING:
    from aggregators import Defence
    from attacks.support.adversary import Adversary


@dataclass(frozen=True)
class GossipReport(RoundReport):
    """`updates` are the nodes' local steps, and `outcome.delta` is the averaged model's step."""

    mixing: Mixing = field(kw_only=True)
    judgements: Judgements = field(kw_only=True)


class Gossip(Lent):
    """Holds every node's model. A simulation plays it as it would a `Server`.

    Without `communicates`, each node only trains.
    """

    is_between_rounds = True

    def __init__(
        self,
        plan: Plan,
        model: ModelState,
        network: Network,
        population: Population,
        pool: Pool,
        defence: "Defence",
        adversary: "Adversary",
        policy: Policy,
        communicates: bool = True,
    ) -> None:
        self.plan, self.network, self.pool, self.policy = plan, network, pool, policy
        self.defence, self._population, self._communicates = defence, population, communicates
        self.round, self.participants = 1, network.present.tolist()
        self._rows = {node: row for row, node in enumerate(self.participants)}
        self._defences = NodeDefences(defence, network.honest.tolist(), plan, population.workload)
        self._forger = Forger(adversary, network, population.workload)
        count = len(self.participants)
        buffers = {name: b.expand(count, *b.shape).clone() for name, b in model.buffers.items()}
        self._hold(torch.stack([self._initial(model, node) for node in self.participants]), buffers)
        self._grouped: tuple[Mixing, list[NodeGroup]] | None = None
        self._table = self._weights[:0]  # room for one round's messages
        if network.fixed is not None or not network.settings.true_f:  # or f varies by round
            for group in self._groups(network.mixing_in(1)):
                if group.is_honest:
                    self._defences.check(group)
        policy.check(self.participants)
        with Double(policy).copy().acting() as trial:  # One that needs a server fails here.
            self._instruct(trial)

    @cached_property
    def model(self) -> ModelState:
        """The mean of the honest nodes' models, but for any that has diverged. No node holds it."""
        weights, counted = self._weights, self.network.is_honest[self.network.present]
        mean = weights.new_tensor(counted / counted.sum()) @ weights
        if not finite_rows(mean[None])[0]:
            if not (counted := counted & finite_rows(weights)).any():
                return self.model_of(int(self.network.honest[0]))
            mean = (weights[np.flatnonzero(counted)] / counted.sum()).sum(dim=0)
        buffers = {name: values[np.flatnonzero(counted)] for name, values in self._buffers.items()}
        means = {n: b.mean(dim=0) if b.is_floating_point() else b[0] for n, b in buffers.items()}
        return ModelState(mean, means)

    def model_of(self, node: int) -> ModelState:
        if node not in self._rows:
            raise InputError(f"no node has the id {node}")
        row = self._rows[node]
        return ModelState(self._weights[row], {n: b[row] for n, b in self._buffers.items()})

    def keyed(self, step: str) -> AbstractContextManager[None]:
        """Within this, users' code that draws from a global generator follows the seed."""
        return self.plan.keys.global_generators(self._weights.device, "step", step, self.round)

    def run_round(self) -> GossipReport:
        before, mixing = self.model, self._mixing()
        judgements = Judgements(np.full(len(mixing.weights), np.nan))
        with self.keyed("gossip"), compiling(self.plan.compiles):
            tasks = self._tasks(self._instruct(self.policy))
            if self.defence.rule.changes_start:
                tasks = self._broadcast(mixing, tasks, judgements)
            updates = self._train(tasks)
            parties, groups = (self.network, self._defences, self._forger), self._groups(mixing)
            exchange = Exchange(*parties, tasks, self._weights, updates, self._table, judgements)
            self._hold(exchange.mix(mixing, groups), exchange.buffers)
        dropped = updates.ids[~exchange.is_sound].tolist()
        f = int(self.network.declared_f(mixing)[self.network.honest].max())
        skipped = next((f"at node {n}, {why}" for n, why in judgements.skipped.items()), None)
        report = GossipReport(
            self.round,
            self.participants,
            updates,
            f,
            Outcome(self.model.weights - before.weights, f, dropped, dropped),
            skipped,
            self._costs(mixing, updates),
            log={str(node): log for node, log in sorted(judgements.logs.items()) if log},
            seconds=exchange.seconds,
            mixing=mixing,
            judgements=judgements,
        )
        self.round += 1
        return report

    def state_dict(self) -> dict[str, Any]:
        """A copy of everything that the next round depends on."""
        return snapshot(
            lambda: {
                "round": self.round,
                "weights": self.model.weights,
                "node_weights": self._weights,
                "node_buffers": self._buffers,
                **{name: part.state_dict() for name, part in self._parts().items()},
            }
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = snapshot(lambda: state)
        self.round = state["round"]
        self._hold(state["node_weights"].clone(), state["node_buffers"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Checkpointed]:
        return {
            "length": self.plan.length,
            "defences": self._defences,
            "attacks": self._forger,
            "policy": self.policy,
        }

    def _hold(self, weights: Tensor, buffers: dict[str, Tensor]) -> None:
        """A row for each node that is present. They are never changed in place."""
        self._weights, self._buffers = weights, buffers
        vars(self).pop("model", None)

    def _initial(self, model: ModelState, node: int) -> Tensor:
        if not (spread := self.network.settings.initial_spread):
            return model.weights
        return model.weights + spread * normal_like(
            model.weights, self.plan.keys.rng("start", node)
        )

    def _mixing(self) -> Mixing:
        return self.network.mixing_in(self.round) if self._communicates else self._silence

    @cached_property
    def _silence(self) -> Mixing:
        nobody = np.zeros(0, int)
        return Mixing.of(self.network.size, nobody, nobody, np.zeros(0))

    def _groups(self, mixing: Mixing) -> list[NodeGroup]:
        if self._grouped is None or self._grouped[0] is not mixing:
            with compiling(self.plan.compiles):
                is_copied = self._defences.copies_rows
                self._grouped = mixing, node_groups(self.network, mixing, self._weights, is_copied)
            honest = (group for group in self._grouped[1] if group.is_honest)
            forged = max(self._forger.most_rows(group.senders) for group in honest)
            if len(self._table) < len(self._weights) + forged:
                self._table = empty_matrix(len(self._weights) + forged, self._weights)
        return self._grouped[1]

    def _instruct(self, policy: Policy) -> Mapping[int, Instruction]:
        plan, probe = self.plan, _NO_PROBE
        return policy.instruct(
            Briefing(self.round, plan.length, self.participants, plan.default_instruction, probe)
        )

    def _tasks(self, instructions: Mapping[int, Instruction]) -> dict[int, Task]:
        return {c: Task(c, self.round, self.model_of(c), instructions[c]) for c in self._rows}

    def _broadcast(
        self, mixing: Mixing, tasks: Mapping[int, Task], judgements: Judgements
    ) -> dict[int, Task]:
        """A rule that changes what clients start from does so for its own node."""
        weights, declared = self._weights.clone(), self.network.declared_f(mixing).tolist()
        for node in self.network.honest.tolist():
            turn = NodeRound(tasks[node], declared[node], None)
            weights[self._rows[node]] = self._defences.broadcast(turn, judgements)
        self._hold(weights, self._buffers)
        return self._tasks({node: task.instruction for node, task in tasks.items()})

    def _train(self, tasks: Mapping[int, Task]) -> Updates:
        self._forger.observe(self.round, tasks)
        starts = {node: task.start for node, task in tasks.items()}
        return self._population.train(
            self.round, starts, {c: t.instruction for c, t in tasks.items()}
        )

    def _costs(self, mixing: Mixing, updates: Updates) -> Costs:
        written = np.bincount(mixing.senders[mixing.is_message], minlength=mixing.size)
        traffic = (
            count[updates.ids] * self.plan.model_bytes for count in (mixing.degrees, written)
        )
        spent = np.stack([*traffic, updates.samples * self.plan.training_flops], axis=1).tolist()
        return {
            c: dict(zip(COST_NAMES, own, strict=True))
            for c, own in zip(self._rows, spent, strict=True)
        }


class _NoProbe:
    """Stands for the server, which alone can put questions to every client."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise InputError(
            f"these instructions ask a server for its clients' {name}, and a gossip run has none: "
            "set instructions to a schedule or a table"
        )


_NO_PROBE: Any = _NoProbe()
