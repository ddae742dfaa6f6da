"""`Server`: select, instruct, collect, validate, defend, apply."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import median
from typing import Any

import torch
from torch import Tensor

from byzlab.config.components import call
from byzlab.core.history import KINDS, History
from byzlab.core.judgement import Context, cohort_f
from byzlab.core.layout import ModelState
from byzlab.core.pool import Checkpointed, ClientInfo, ClientPool, DefenceLike, Trainer
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates
from byzlab.errors import InputError, TooFewRows
from byzlab.instructions.base import Briefing, Policy
from byzlab.selection.base import Selector
from byzlab.serving.collection import Collection
from byzlab.serving.costs import CostMeter, Costs
from byzlab.serving.optimizer import ServerOptimizer
from byzlab.serving.plan import Plan, RoundReport
from byzlab.serving.probing import RoundProbe, capped
from byzlab.serving.schedules import Order, Schedule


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
        schedule: Schedule,
        collection: Collection,
        root: Trainer | None = None,
    ) -> None:
        self.model = model
        self.pool = pool
        self.round = 1  # the one in progress
        self.participants = list(plan.participants)  # the clients that may still be selected
        self.selected_clients: list[int] = []
        self.updates: list[Updates] = []  # collected, and not yet applied
        self.history = History(
            plan.settings.window, KINDS if plan.keep_history else defence.histories
        )
        self._plan, self._root = plan, root
        self._defence, self._selector, self._policy = defence, selector, policy
        self._schedule, self._collection = schedule, collection
        self._optimizer = ServerOptimizer(plan.settings, plan.layout, model.weights)
        self._known_ids = frozenset(pool.ids)
        self._reported_losses: dict[int, float] = {}
        self._open_round()
        selector.check(len(self.participants), schedule.vacancies)
        policy.check(pool.ids)
        collection.check(defence, schedule.rows, self._cohort_f(schedule.rows))

    def run_round(self) -> RoundReport:
        self.select_clients()
        self.train_model()
        return self.update_model()

    def select_clients(
        self, possible_clients: Iterable[int] | None = None, num_clients: int | None = None
    ) -> list[tuple[int, int]]:
        """Choose `selected_clients`, and return their numbers of training and test samples.

        By default, as many idle participants as the schedule has room for, which is `per_round`
        in a plain run; never more than are possible.
        """
        if num_clients is not None and num_clients < 1:
            raise InputError(f"num_clients must be 1 or more, not {num_clients}")
        possible = self.participants if possible_clients is None else self._ids(possible_clients)
        available = self._schedule.idle(possible)
        count = min(num_clients or self._schedule.vacancies, len(available))
        rng = self._plan.keys.rng("selection", self.round, *self._schedule.progress)
        chosen = self._selector.select(available, count, self._probe(), rng) if count else []
        self._ids(chosen)
        self.selected_clients = sorted(map(int, chosen))
        infos = self.pool.describe(self.selected_clients)
        self._infos.update((info.id, info) for info in infos)
        return [(info.num_train_samples, info.num_test_samples) for info in infos]

    def train_model(
        self,
        num_epochs: int | None = None,
        batch_size: int | None = None,
        minibatch: float | None = None,
        clients: Iterable[int] | None = None,
    ) -> Costs:
        """Have the clients train, and keep the updates that arrive in time for `update_model`.

        The arguments replace what the instruction policy says; `minibatch` asks for one step on
        that share of a client's data. Returns each client's `bytes_read`, `bytes_written` and
        `local_computations` (FLOPs) so far in this round.
        """
        given = {"epochs": num_epochs, "batch_size": batch_size, "minibatch": minibatch}
        changes = {name: value for name, value in given.items() if value is not None}
        ids = self._dispatch(self.selected_clients if clients is None else clients, changes)

        def refill() -> None:
            earlier = self.selected_clients
            self.select_clients()
            ids.extend(self._dispatch(self.selected_clients, changes))
            self.selected_clients = sorted(earlier + self.selected_clients)

        arrivals = self._schedule.wait(self.round, refill)
        updates = self._collection.collect(arrivals, self._probe())
        self._meter.charge(updates.ids, flops=updates.samples * self._plan.training_flops)
        losses = capped(updates.losses, self._plan.settings.loss_cap)
        self._reported_losses.update(zip(updates.ids.tolist(), losses.tolist(), strict=True))
        self.updates.append(replace(updates, losses=losses))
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
            outcome = self._collection.judge(self._defence.step, updates, context)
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
            self._schedule.close_round() | self._collection.close_round(),
        )
        self.round += 1
        self._open_round()
        return report

    def test_model(
        self, clients_to_test: Iterable[int] | None = None
    ) -> dict[int, dict[str, float]]:
        """The model's `accuracy` and `loss` on each client's test samples; NaN if it has none."""
        return self.pool.test(self._ids(clients_to_test), self.model)

    def get_clients_test_info(
        self, clients: Iterable[int] | None = None
    ) -> tuple[list[int], dict[int, str | None], dict[int, int]]:
        """The clients' ids, their groups, and their numbers of test samples."""
        infos = self.pool.describe(self._ids(clients))
        groups = {info.id: info.group for info in infos}
        return list(groups), groups, {info.id: info.num_test_samples for info in infos}

    def rehearse(self, updates: Updates) -> Tensor:
        """The delta that the defence would give for these updates now. Nothing is changed."""
        updates = self._with_capped_sizes(self._collection.preview(updates))
        try:
            context = self._context(len(updates))
            return self._collection.judge(self._defence.rehearse, updates, context).delta
        except TooFewRows:
            return torch.zeros_like(self.model.weights)

    def state_dict(self) -> dict[str, Any]:
        """Everything that the next round depends on. Take it between rounds."""
        return {
            "round": self.round,
            "weights": self.model.weights,
            "buffers": dict(self.model.buffers),
            "participants": self.participants,
            "reported_losses": self._reported_losses,
            **{name: part.state_dict() for name, part in self._parts().items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.round = state["round"]
        self.model = ModelState(state["weights"], state["buffers"])
        self.participants = list(state["participants"])
        self._reported_losses = dict(state["reported_losses"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Checkpointed]:
        return {
            "history": self.history,
            "defence": self._defence,
            "selector": self._selector,
            "policy": self._policy,
            "schedule": self._schedule,
            "optimizer": self._optimizer,
            **({} if self._root is None else {"root": self._root}),
        }

    def _open_round(self) -> None:
        self.updates, self._meter = [], CostMeter()
        self._infos: dict[int, ClientInfo] = {}
        self._rates: list[float] = []  # as instructed in this round
        self._root_delta: Tensor | None = None

    def _ids(self, clients: Iterable[int] | None) -> list[int]:
        """Distinct known ids, in order; the selected ones by default."""
        ids = sorted(set(map(int, self.selected_clients if clients is None else clients)))
        if strangers := [client for client in ids if client not in self._known_ids]:
            raise InputError(
                f"no client has the id {strangers[0]}: there are {len(self._known_ids)}"
            )
        return ids

    def _dispatch(self, clients: Iterable[int], changes: dict[str, Any]) -> list[int]:
        """Send the model and their instructions to these clients."""
        draws = Counter(map(int, clients))
        ids = self._ids(draws)
        if busy := sorted(set(ids).difference(self._schedule.idle(ids))):
            raise InputError(f"clients {busy} have been sent a model: call update_model first")
        instructions = self._instruct(ids, changes) if ids else {}
        for client, forecast in self._probe().forecast(instructions).items():
            order = Order(client, self.round, self.model, instructions[client], draws[client])
            self._schedule.dispatch(order, forecast.seconds)
        self._rates += [instruction.lr for instruction in instructions.values()]
        self._meter.charge(ids, read=self._plan.model_bytes)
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
        known = self._reported_losses, self._meter, self._infos
        return RoundProbe(self.pool, self.round, self.model, self._plan, *known)

    def _with_capped_sizes(self, updates: Updates) -> Updates:
        return replace(updates, sizes=capped(updates.sizes, self._plan.settings.size_cap))

    def _cohort_f(self, n: int) -> int:
        return cohort_f(self._defence.f, n, len(self._plan.participants))

    def _context(self, n: int) -> Context:
        if self._root is not None and self._root_delta is None:
            # The root's norm sets the step, so its rate must follow any schedule of the clients'.
            default = self._plan.default_instruction
            typical = replace(default, lr=median(self._rates or [default.lr]))
            instructions = dict.fromkeys(self._root.ids, typical)
            self._root_delta = self._root.train(self.round, self.model, instructions).deltas[0]
        return Context(
            self.round,
            self._cohort_f(n),
            self.history,
            self._plan.keys.branch("defence"),
            self.model.weights,
            self._plan.layout,
            self._root_delta,
            self._selector.drawn_by_size,
        )
