"""`Server`: select, instruct, collect, validate, defend, apply."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.config.components import call
from byzlab.core.history import KINDS, History
from byzlab.core.judgement import Context
from byzlab.core.layout import ModelState
from byzlab.core.pool import Checkpointed, ClientPool, DefenceLike
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates
from byzlab.errors import InputError, TooFewRows
from byzlab.instructions.base import Briefing, Policy
from byzlab.selection.base import Selector
from byzlab.serving.costs import CostMeter, Costs
from byzlab.serving.optimizer import ServerOptimizer
from byzlab.serving.plan import Plan, RoundReport
from byzlab.serving.probing import RoundProbe, capped


class Server:
    """Holds the global model. A round is `select_clients`, `train_model`, `update_model`.

    Those names and their meanings are LEAF's, with clients given by id.
    """

    def __init__(
        self,
        plan: Plan,
        model: ModelState,
        pool: ClientPool,
        defence: DefenceLike,
        selector: Selector,
        policy: Policy,
        root: ClientPool | None = None,
    ) -> None:
        self.model = model
        self.round = 1  # the one in progress
        self.selected_clients: list[int] = []
        self.updates: list[Updates] = []  # collected, and not yet applied
        self.history = History(
            plan.settings.window, KINDS if plan.keep_history else defence.histories
        )
        self._plan, self._pool, self._root = plan, pool, root
        self._defence, self._selector, self._policy = defence, selector, policy
        self._optimizer = ServerOptimizer(plan.settings, plan.layout, model.weights)
        self._known_ids = frozenset(pool.ids)
        self._reported_losses: dict[int, float] = {}
        self._meter = CostMeter()
        self._root_delta: Tensor | None = None
        selector.check(len(pool.ids), plan.per_round)
        policy.check(pool.ids)
        defence.check(plan.per_round, self.cohort_f(plan.per_round))

    def run_round(self) -> RoundReport:
        self.select_clients()
        self.train_model()
        return self.update_model()

    def select_clients(
        self, possible_clients: Iterable[int] | None = None, num_clients: int | None = None
    ) -> list[tuple[int, int]]:
        """Choose `selected_clients`, and return their numbers of training and test samples.

        By default, `per_round` of all the clients; never more than are possible.
        """
        available = self._pool.ids if possible_clients is None else self._ids(possible_clients)
        count = self._plan.per_round if num_clients is None else num_clients
        if count < 1:
            raise InputError(f"num_clients must be 1 or more, not {count}")
        rng = self._plan.keys.rng("selection", self.round)
        chosen = self._selector.select(available, min(count, len(available)), self._probe(), rng)
        self._ids(chosen)
        self.selected_clients = sorted(map(int, chosen))
        infos = self._pool.describe(self.selected_clients)
        return [(info.num_train_samples, info.num_test_samples) for info in infos]

    def train_model(
        self,
        num_epochs: int | None = None,
        batch_size: int | None = None,
        minibatch: float | None = None,
        clients: Iterable[int] | None = None,
    ) -> Costs:
        """Have the clients train, and keep their updates for `update_model`.

        The arguments replace what the instruction policy says; `minibatch` asks for one step on
        that share of a client's data. Returns each client's `bytes_read`, `bytes_written` and
        `local_computations` (FLOPs) so far in this round.
        """
        draws = Counter(self.selected_clients if clients is None else map(int, clients))
        ids = self._ids(draws)
        if again := sorted(set(ids) & {c for part in self.updates for c in part.ids.tolist()}):
            raise InputError(f"clients {again} have trained in this round: call update_model first")
        changes = {"epochs": num_epochs, "batch_size": batch_size, "minibatch": minibatch}
        instructions = self._instruct(ids, {k: v for k, v in changes.items() if v is not None})
        updates = self._pool.train(self.round, self.model, instructions)
        settings, size = self._plan.settings, self.model.nbytes
        self._meter.charge(updates.ids, size, size, updates.samples * self._plan.training_flops)
        losses = capped(updates.losses, settings.loss_cap)
        self._reported_losses.update(zip(updates.ids.tolist(), losses.tolist(), strict=True))
        multipliers = np.array([draws[client] for client in updates.ids.tolist()], float)
        self.updates.append(replace(updates, multipliers=multipliers, losses=losses))
        costs = self._meter.read()
        return {client: costs[client] for client in ids}

    def update_model(self) -> RoundReport:
        """Aggregate the collected updates, move the model and close the round.

        A round with too few valid rows for the defence leaves the model as it was.
        """
        if not self.updates:
            raise InputError("there are no updates to apply: call train_model first")
        updates = self._with_capped_sizes(Updates.join(self.updates))
        context = self._context(len(updates))
        outcome = skipped = None
        try:
            outcome = self._defence.step(updates, context)
        except TooFewRows as error:
            skipped = str(error)
        else:
            weights = self._optimizer.step(self.model.weights, outcome.delta)
            self.model = ModelState(weights, outcome.buffers)
        report = RoundReport(
            self.round,
            self.selected_clients,
            updates,
            context.f,
            outcome,
            skipped,
            self._meter.read(),
        )
        self.round += 1
        self.updates, self._meter, self._root_delta = [], CostMeter(), None
        return report

    def test_model(
        self, clients_to_test: Iterable[int] | None = None
    ) -> dict[int, dict[str, float]]:
        """The model's `accuracy` and `loss` on each client's test samples; NaN if it has none."""
        return self._pool.test(self._ids(clients_to_test), self.model)

    def get_clients_test_info(
        self, clients: Iterable[int] | None = None
    ) -> tuple[list[int], dict[int, str | None], dict[int, int]]:
        """The clients' ids, their groups, and their numbers of test samples."""
        infos = self._pool.describe(self._ids(clients))
        groups = {info.id: info.group for info in infos}
        return list(groups), groups, {info.id: info.num_test_samples for info in infos}

    def cohort_f(self, n: int) -> int:
        """f's share of the population, applied to a cohort of n and rounded up."""
        return -(-self._defence.f * n // len(self._pool.ids))

    def rehearse(self, updates: Updates) -> Tensor:
        """The delta that the defence would give for these updates now. Nothing is changed."""
        try:
            context = self._context(len(updates))
            return self._defence.rehearse(self._with_capped_sizes(updates), context).delta
        except TooFewRows:
            return torch.zeros_like(self.model.weights)

    def state_dict(self) -> dict[str, Any]:
        """Everything that the next round depends on. Take it between rounds."""
        return {
            "round": self.round,
            "weights": self.model.weights,
            "buffers": dict(self.model.buffers),
            "reported_losses": self._reported_losses,
            **{name: part.state_dict() for name, part in self._parts().items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.round = state["round"]
        self.model = ModelState(state["weights"], state["buffers"])
        self._reported_losses = dict(state["reported_losses"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Checkpointed]:
        return {
            "history": self.history,
            "defence": self._defence,
            "selector": self._selector,
            "policy": self._policy,
            "optimizer": self._optimizer,
            **({} if self._root is None else {"root": self._root}),
        }

    def _ids(self, clients: Iterable[int] | None) -> list[int]:
        """Distinct known ids, in order; the selected ones by default."""
        ids = sorted(set(map(int, self.selected_clients if clients is None else clients)))
        if strangers := [client for client in ids if client not in self._known_ids]:
            raise InputError(
                f"no client has the id {strangers[0]}: there are {len(self._known_ids)}"
            )
        return ids

    def _instruct(self, ids: list[int], changes: dict[str, Any]) -> dict[int, Instruction]:
        plan = self._plan
        briefing = Briefing(self.round, plan.rounds, ids, plan.default_instruction, self._probe())
        instructions = self._policy.instruct(briefing)
        if not changes:
            return {client: instructions[client] for client in ids}
        if "epochs" in changes:
            changes["steps"] = None
        return {c: call(Instruction, vars(instructions[c]) | changes, "train_model") for c in ids}

    def _probe(self) -> RoundProbe:
        plan = self._plan
        return RoundProbe(
            self._pool,
            self.round,
            self.model,
            plan.settings,
            plan.default_instruction.batch_size,
            plan.forward_flops,
            self._reported_losses,
            self._meter,
        )

    def _with_capped_sizes(self, updates: Updates) -> Updates:
        return replace(updates, sizes=capped(updates.sizes, self._plan.settings.size_cap))

    def _context(self, n: int) -> Context:
        if self._root is not None and self._root_delta is None:
            instructions = dict.fromkeys(self._root.ids, self._plan.default_instruction)
            self._root_delta = self._root.train(self.round, self.model, instructions).deltas[0]
        return Context(
            self.round,
            self.cohort_f(n),
            self.history,
            self._plan.keys.branch("defence"),
            self.model.weights,
            self._plan.layout,
            self._root_delta,
            self._selector.drawn_by_size,
        )
