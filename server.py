"""`Server`: the round, as the simulator, gRPC and Flower all play it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from torch import Tensor

from byzlab.algorithms.base import sent_by
from byzlab.config.components import call
from byzlab.core.compiling import compiling
from byzlab.core.doubles import Double
from byzlab.core.history import KINDS, History
from byzlab.core.layout import ModelState
from byzlab.core.reach import Lent
from byzlab.core.snapshots import snapshot
from byzlab.core.state import Checkpointed
from byzlab.core.tasks import Instruction, Task
from byzlab.core.updates import Updates
from byzlab.errors import InputError, TooFewRows
from byzlab.instructions.base import Briefing, Policy
from byzlab.protocol.collection import Collection
from byzlab.protocol.costs import CostMeter, Costs, finished_at
from byzlab.protocol.estimates import Estimates
from byzlab.protocol.judgement import Context, cohort_f
from byzlab.protocol.messages import ClientInfo
from byzlab.protocol.optimizer import ServerOptimizer
from byzlab.protocol.plan import Plan, Root, RoundReport
from byzlab.protocol.pool import Pool
from byzlab.protocol.probe import Probe, capped
from byzlab.protocol.root_work import root_instruction
from byzlab.protocol.schedules import Schedule
from byzlab.protocol.understudy import OpenRound, Understudy
from byzlab.protocol.validation import ask_validators, undeclared
from byzlab.selection.base import Selector

if TYPE_CHECKING:
    from aggregators import Defence

_ROOT_DRAWS = 4  # A round's rehearsals share so many trainings on the root set.


class Server(Lent):
    """Holds the global model. A round is `select_clients`, `train_model`, `update_model`.

    Those names and their meanings are LEAF's, with clients given by id.
    """

    def __init__(
        self,
        plan: Plan,
        model: ModelState,
        pool: Pool,
        defence: "Defence",
        selector: Selector,
        policy: Policy,
        schedule: Schedule,
        collection: Collection,
        root: Root | None = None,
    ) -> None:
        self.model = model
        self.pool = pool
        self.round = 1  # the one in progress
        self.participants = list(plan.participants)  # the clients that may still be selected
        self.selected_clients: list[int] = []
        self.updates: list[Updates] = []  # collected, and not yet applied
        self.history = History(
            plan.settings.window, KINDS if plan.keep_history else defence.needs.histories
        )
        self.plan, self._root = plan, root
        self.defence, self.selector, self.policy = defence, selector, policy
        self.schedule, self.collection = schedule, collection
        self._optimizer = ServerOptimizer(plan.settings, plan.layout, model.weights)
        reasons = plan.algorithm.keeps_estimates, defence.needs.sees_everyone
        self.estimates, self.sees_everyone = Estimates(plan.participants, *reasons), any(reasons)
        self._known_ids = frozenset(pool.ids)
        self._reported_losses: dict[int, float] = {}
        self._open_round()
        selector.check(len(self.participants), schedule.vacancies)
        policy.check(pool.ids)
        self.check_cohort(schedule.rows)

    def check_cohort(self, n: int) -> None:
        """Raise an `InputError` if the defence can't work on so many replies."""
        n = len(self.plan.participants) if self.sees_everyone else n
        self.collection.check(self.defence.check, n, self._cohort_f(n))

    def run_round(self) -> RoundReport:
        self.model = self.plan.repair.reopen(self.model)
        rekey = partial(self.plan.keys.seed_global_generators, self.model.weights.device, "step")
        with self.keyed("select"):
            self.select_clients()
            rekey("train", self.round)
            self.train_model()
            rekey("update", self.round)
            return self.update_model()

    def keyed(self, step: str) -> AbstractContextManager[None]:
        """Within this, users' code that draws from a global generator follows the seed."""
        return self.plan.keys.global_generators(self.model.weights.device, "step", step, self.round)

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
        available = self.schedule.idle(possible)
        count = min(num_clients or self.schedule.vacancies, len(available))
        rng = self.plan.keys.rng("selection", self.round, *self.schedule.progress)
        chosen = self.selector.select(available, count, self._probe(), rng) if count else []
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
        tasks = self.dispatch(self.selected_clients if clients is None else clients, changes)

        def refill() -> None:
            earlier = self.selected_clients
            self.select_clients()
            tasks.extend(self.dispatch(self.selected_clients, changes))
            self.selected_clients = sorted(earlier + self.selected_clients)

        self.collect(refill)
        costs = self._meter.read()
        return {task.client: costs[task.client] for task in tasks}

    def dispatch(self, clients: Iterable[int], changes: Mapping[str, Any]) -> list[Task]:
        """Instruct these clients and send them the model, which starts their clocks."""
        draws = Counter(map(int, clients))
        ids = self._ids(draws)
        if busy := sorted(set(ids).difference(self.schedule.idle(ids))):
            raise InputError(f"clients {busy} have been sent a model: call update_model first")
        probe = self._probe()
        instructions = self._instruct(ids, probe, changes) if ids else {}
        tasks = [Task(client, self.round, probe.state, instructions[client]) for client in ids]
        for task, forecast in zip(tasks, probe.forecast(instructions).values(), strict=True):
            self.schedule.dispatch(task, forecast.seconds, draws[task.client])
        self._instructed |= instructions
        self._meter.charge(ids, read=self.plan.model_bytes + self.plan.payload_bytes[0])
        return tasks

    def collect(self, refill: Callable[[], None] = lambda: None) -> None:
        """Wait for the round to close, and have those whose replies count train and answer."""
        replies, probe = self.schedule.wait(self.round, refill), self._probe()
        request = self.collection.request(replies, probe)
        with compiling(self.plan.compiles):
            posted = self.pool.post(request)  # The clients train,
            for link in posted:
                link.intercept(cache(self.understudy))  # the attackers replace their rows,
            updates = self.collection.receive(
                request, self.pool.gather(posted), probe
            )  # all reply.
        work = updates.samples + updates.unreported
        self._meter.charge(updates.ids, flops=work * self.plan.training_flops)
        self._samples_trained += int(work.sum())
        updates = self._as_held(updates)
        losses = zip(updates.ids.tolist(), updates.losses.tolist(), strict=True)
        self._reported_losses.update(losses)
        self.updates.append(updates)

    def update_model(self) -> RoundReport:
        """Aggregate the collected updates, move the model and close the round.

        A round with too few valid rows for the defence leaves the model as it was.
        """
        if not self.updates:
            raise InputError("there are no updates to apply: call train_model first")
        cohort = self._with_capped_sizes(Updates.join(self.updates))
        updates = self._completed(cohort)
        if self.sees_everyone:
            self.estimates.record(cohort, self.model)
        given = updates.copy() if self.plan.keeps_updates else updates
        started = finished_at(self.model.weights)
        context = self._context(len(updates), self._log, self._root_step(None, self._sent()))
        seconds = outcome = skipped = None
        try:
            with compiling(self.plan.compiles):
                outcome = self.collection.judge(self.defence.step, given, context)
        except TooFewRows as error:
            skipped = str(error)
        else:
            seconds = finished_at(outcome.delta) - started
            start = self._sent().weights
            self.model = ModelState(self._optimizer.step(start, outcome.delta), outcome.buffers)
            self.plan.algorithm.after_aggregation(outcome.delta, start)
            share = (len(updates) - len(outcome.dropped)) / len(self.plan.participants)
            self.plan.algorithm.receive(outcome.payload, share)
        self.model = self.plan.repair.after_round(self.model, self.round)
        report = RoundReport(
            self.round,
            self.selected_clients,
            updates,
            context.f,
            outcome,
            skipped,
            self._meter.read(),
            self.schedule.close_round() | self.collection.close_round(),
            context.log,
            seconds,
            self._samples_trained,
        )
        self.round += 1
        self._open_round()
        return report

    def finish_model(self) -> None:
        """Apply the repair that ends a run. If `run_round` is called again, it is undone first."""
        self.model = self.plan.repair.close(self.model)

    def test_model(
        self, clients_to_test: Iterable[int] | None = None
    ) -> dict[int, dict[str, float]]:
        """The headline metric and the `loss` on each client's test samples; NaN if it has none."""
        return self.pool.test(self._ids(clients_to_test), self.model)

    def get_clients_test_info(
        self, clients: Iterable[int] | None = None
    ) -> tuple[list[int], dict[int, str | None], dict[int, int]]:
        """The clients' ids, their groups, and their numbers of test samples."""
        infos = self.pool.describe(self._ids(clients))
        groups = {info.id: info.group for info in infos}
        return list(groups), groups, {info.id: info.num_test_samples for info in infos}

    def understudy(self) -> Understudy:
        """For an attack to rehearse this round on, or several rounds."""

        def receive(updates: Updates) -> Updates:
            arrived = self._as_held(self.collection.preview(updates, self.round))
            return self._completed(self._with_capped_sizes(Updates.join([*self.updates, arrived])))

        def context(n: int, draw: int | None) -> Context:
            return replace(of_size(n), root_delta=root_step(draw and draw % _ROOT_DRAWS))

        of_size = cache(lambda n: self._context(n, {}, None))
        root_step = cache(partial(self._rehearsed_root_step, start=self._sent()))
        parts = self.collection, self._optimizer, receive, context, self._rehearsed_root_step
        rest = OpenRound(self._sent(), self.plan.length, self.plan.keys, *parts, self.plan.votes)
        return Understudy(Double(self.defence), self.history, self.round, rest)

    @property
    def is_between_rounds(self) -> bool:
        return not (self._infos or self._instructed or self.updates)

    def state_dict(self) -> dict[str, Any]:
        """A copy of everything that the next round depends on. Take it between rounds."""
        return snapshot(
            lambda: {
                "round": self.round,
                "weights": self.model.weights,
                "buffers": dict(self.model.buffers),
                "participants": self.participants,
                "reported_losses": self._reported_losses,
                **{name: part.state_dict() for name, part in self._parts().items()},
            }
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = snapshot(lambda: state)
        self.round, self.model = state["round"], ModelState(state["weights"], state["buffers"])
        self.participants, self._reported_losses = state["participants"], state["reported_losses"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._open_round()

    def _parts(self) -> dict[str, Checkpointed]:
        return {
            "length": self.plan.length,
            "history": self.history,
            "defence": self.defence,
            "selector": self.selector,
            "policy": self.policy,
            "schedule": self.schedule,
            "optimizer": self._optimizer,
            "algorithm": self.plan.algorithm,
            "repair": self.plan.repair,
            "estimates": self.estimates,
            **({} if self._root is None else {"root": self._root.optimizer}),
        }

    def _open_round(self) -> None:
        self.updates, self._meter, self._samples_trained = [], CostMeter(), 0
        self._infos: dict[int, ClientInfo] = {}
        self._instructed: dict[int, Instruction] = {}
        self._log: dict[str, Any] = {}
        self._broadcast: tuple[ModelState, ModelState] | None = None  # a model, and as it is sent

    def _sent(self) -> ModelState:
        """What clients start from: the model as the defence broadcasts it, with the payload."""
        if self._broadcast is None or self._broadcast[0] is not self.model:
            context = self._context_at(self.model, self.schedule.rows, self._log)
            weights = self.defence.broadcast(self.model.weights, context)
            payload = sent_by(self.plan.algorithm, weights)
            self._broadcast = self.model, ModelState(weights, self.model.buffers, payload)
        return self._broadcast[1]

    def _ids(self, clients: Iterable[int] | None) -> list[int]:
        """Distinct known ids, in order; the selected ones by default."""
        ids = sorted(set(map(int, self.selected_clients if clients is None else clients)))
        if strangers := [client for client in ids if client not in self._known_ids]:
            raise InputError(
                f"no client has the id {strangers[0]}: there are {len(self._known_ids)}"
            )
        return ids

    def _instruct(
        self, ids: list[int], probe: Probe, changes: Mapping[str, Any]
    ) -> dict[int, Instruction]:
        briefing = Briefing(self.round, self.plan.length, ids, self.plan.default_instruction, probe)
        instructions = self.policy.instruct(briefing)
        if not changes:
            return {client: instructions[client] for client in ids}
        given = {**changes, **({"steps": None} if "epochs" in changes else {})}
        return {c: call(Instruction, vars(instructions[c]) | given, "train_model") for c in ids}

    def _probe(self) -> Probe:
        self.pool.enter_round(self.round)
        known = self._reported_losses, self._meter, self._infos
        return Probe(self.pool, self.round, self._sent(), self.plan, *known)

    def _as_held(self, updates: Updates) -> Updates:
        losses = capped(updates.losses, self.plan.settings.loss_cap)
        return replace(updates, losses=losses, unreported=0 * updates.unreported)

    def _completed(self, cohort: Updates) -> Updates:
        return self.estimates.completed(cohort, self.model) if self.sees_everyone else cohort

    def _with_capped_sizes(self, updates: Updates) -> Updates:
        return replace(updates, sizes=capped(updates.sizes, self.plan.settings.size_cap))

    def _cohort_f(self, n: int) -> int:
        return cohort_f(self.defence.f, n, len(self.plan.participants))

    def _context(self, n: int, log: dict[str, Any], root_delta: Tensor | None) -> Context:
        # A rehearsal's questions cost the clients nothing.
        probe = replace(self._probe(), meter=self._meter if log is self._log else CostMeter())
        validate = partial(ask_validators, probe) if self.defence.needs.asks_clients else undeclared
        context = self._context_at(self._sent(), n, log)
        return replace(context, validate=validate, root_delta=root_delta)

    def _root_step(self, draw: int | None, start: ModelState) -> Tensor | None:
        """The server's own update. A `draw` gives other batches than the round's real ones."""
        if self._root is None or self._root.train is None:
            return None
        # Batches are keyed by the round's number.
        number = self.round if draw is None else self.plan.keys.integer("root", self.round, draw)
        typical = root_instruction(self.plan, self._instructed, self._known_sizes())
        return self._root.train(number, start, typical)

    def _rehearsed_root_step(self, draw: int | None, start: ModelState) -> Tensor | None:
        if self._root is None:
            return None
        before = deepcopy(self._root.optimizer.state_dict())
        try:
            return self._root_step(draw, start)
        finally:
            self._root.optimizer.load_state_dict(before)

    def _known_sizes(self) -> dict[int, float]:
        """As clients described themselves; Flower's nodes give a size only with an update."""
        sizes: dict[int, float] = {}
        for part in map(self._with_capped_sizes, self.updates):
            sizes.update(zip(part.ids.tolist(), part.sizes.tolist(), strict=True))
        described = {client: info.num_train_samples for client, info in self._infos.items()}
        return sizes | {client: size for client, size in described.items() if size}

    def _context_at(self, model: ModelState, n: int, log: dict[str, Any]) -> Context:
        function = self.plan.function
        return Context(
            self.round,
            self._cohort_f(n),
            self.history,
            self.plan.keys.branch("defence"),
            model.weights,
            self.plan.layout,
            None,
            self.selector.drawn_by_size,
            function and function.with_buffers(model.buffers),
            None if self._root is None else self._root.data,
            log,
        )
