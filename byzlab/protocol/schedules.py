"""When a round closes, on a simulated clock.

A reply's time follows from its instruction, so a client trains only once its reply is known to
count, from the model that it was sent. A round's replies then train as one batch, and an attack
sees the very rows that it will be aggregated with.
"""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from typing import Any, Literal, NamedTuple

from byzlab.config.ranges import BelowOne, Count, NonNegative, Positive, PositiveCount
from byzlab.core.layout import ModelState
from byzlab.core.tasks import Instruction, Task
from byzlab.errors import InputError
from byzlab.protocol.plan import Plan


class Reply(NamedTuple):
    """What the server knows of a task's answer without opening it."""

    due: float
    client: int
    task: Task
    draws: int  # the number of times that its client was selected
    discount: float = 1.0  # set when it arrives


class Schedule:
    rows: int  # the replies that a round expects
    versions = 1  # the most models that replies in flight can hold on to
    waits_for_cohort = False  # a round's replies are all to that round's model
    replies_compete = True  # one reply can keep another out of its round
    loses_replies = True

    def __init__(self, plan: Plan, concurrency: int, dropout: float) -> None:
        self.now = 0.0
        self._keys, self._concurrency, self._dropout = plan.keys, concurrency, dropout
        self._flights: list[Reply] = []  # a heap
        self._sent: set[int] = set()  # in this round
        self._notes: dict[str, Any] = {}

    @property
    def vacancies(self) -> int:
        return max(0, self._concurrency - len(self._flights))

    @property
    def progress(self) -> tuple[int, ...]:
        """Keys that tell a round's later selections from its first."""
        return (len(self._sent),) if self._sent else ()

    def idle(self, clients: Sequence[int]) -> Sequence[int]:
        """Those that are not at work, and haven't been sent this round's model yet."""
        busy = self._sent.union(flight.client for flight in self._flights)
        return [client for client in clients if client not in busy] if busy else clients

    def dispatch(self, task: Task, seconds: float, draws: int) -> None:
        heapq.heappush(self._flights, Reply(self.now + seconds, task.client, task, draws))
        self._sent.add(task.client)

    def wait(self, round_number: int, refill: Callable[[], None]) -> list[Reply]:
        """Run the clock until the round closes, and return the replies that count.

        `refill` selects clients for the vacancies, and dispatches them.
        """
        raise NotImplementedError

    def close_round(self) -> dict[str, Any]:
        """The round's fields for the log."""
        notes, self._notes, self._sent = self._notes, {}, set()
        return {"simulated_seconds": self.now, **notes}

    def state_dict(self) -> dict[str, Any]:
        tasks = [flight.task for flight in self._flights]
        return {
            "now": self.now,
            "flights": [
                (due, client, task.round, astuple(task.instruction), draws)
                for due, client, task, draws, _ in self._flights
            ],
            "models": {t.round: tuple(vars(t.start).values()) for t in tasks},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        models = {r: ModelState(*m) for r, m in state["models"].items()}
        self.now = state["now"]
        self._flights = [
            Reply(due, client, Task(client, sent, models[sent], Instruction(*how)), draws)
            for due, client, sent, how, draws in state["flights"]
        ]

    def _drops_out(self, task: Task) -> bool:
        if not self._dropout:
            return False
        return self._keys.rng("dropping out", task.client, task.round).random() < self._dropout

    def _note(self, name: str, client: int) -> None:
        self._notes.setdefault(name, []).append(client)


class Synchronous(Schedule):
    """Closes when all have replied, at the deadline or, with over-selection, at `per_round`."""

    waits_for_cohort = True

    def __init__(
        self,
        plan: Plan,
        deadline: Positive | None = None,
        over_selection: NonNegative = 0.0,
        dropout: BelowOne = 0.0,
    ) -> None:
        selected = math.ceil(round(plan.per_round * (1 + over_selection), 9))
        if selected > len(plan.participants):
            raise InputError(
                f"schedule.over_selection = {over_selection} selects {selected} of "
                f"{len(plan.participants)} clients: lower it, or per_round"
            )
        super().__init__(plan, selected, dropout)
        self.rows = plan.per_round
        self._deadline = deadline or math.inf
        self._enough = plan.per_round if over_selection else math.inf
        self.replies_compete = bool(over_selection)
        self.loses_replies = bool(deadline or over_selection or dropout)

    def wait(self, round_number: int, refill: Callable[[], None]) -> list[Reply]:
        flights, self._flights = sorted(self._flights), []
        deadline, draws, arrived = self.now + self._deadline, 0, []
        for reply in flights:
            due, client, is_lost = reply.due, reply.client, self._drops_out(reply.task)
            if draws < self._enough:
                self.now = min(due, deadline)
            if is_lost:
                self._note("dropouts", client)
            elif due > deadline or draws >= self._enough:
                self._note("late", client)
            else:
                arrived.append(reply)
                draws += reply.draws
        # Only without a deadline does the server give a client up once its reply is overdue.
        if "dropouts" in self._notes and draws < self._enough and deadline < math.inf:
            self.now = deadline
        return arrived


class Asynchronous(Schedule):
    """Keeps `per_round` clients at work, and closes on a count of replies or a time budget.

    A reply that started s rounds ago is scaled by 1 / (1 + s)^discount.
    """

    def __init__(
        self,
        plan: Plan,
        count: PositiveCount | None = None,
        time_budget: Positive | None = None,
        max_staleness: Count | None = None,
        discount: NonNegative = 0.5,
        redispatch: Literal["after_aggregating", "after_reply"] = "after_aggregating",
        dropout: BelowOne = 0.0,
    ) -> None:
        super().__init__(plan, plan.per_round, dropout)
        self._refills = redispatch == "after_reply"
        most = len(plan.participants) if self._refills else plan.per_round
        if count is not None and count > most:
            raise InputError(f"schedule.count = {count} exceeds the {most} clients that can reply")
        if count is None and time_budget is None:
            count = -(-plan.per_round // 2)
        self.rows, self.versions = count or plan.per_round, min(plan.per_round, plan.length.rounds)
        self._count, self._budget = count or math.inf, time_budget or math.inf
        self._max_staleness = math.inf if max_staleness is None else max_staleness
        self._discount = discount

    def wait(self, round_number: int, refill: Callable[[], None]) -> list[Reply]:
        end, draws, arrived, held = self.now + self._budget, 0, [], []
        stalenesses = self._notes.setdefault("staleness", {})
        while draws < self._count and self._flights and self._flights[0].due <= end:
            reply = heapq.heappop(self._flights)
            client, staleness = reply.client, round_number - reply.task.round
            self.now = max(self.now, reply.due)
            if self._drops_out(reply.task):
                self._note("dropouts", client)
            elif staleness > self._max_staleness:
                self._note("too_stale", client)
            elif client in stalenesses:  # A round has one row per client.
                held.append(reply)
            else:
                stalenesses[client] = staleness
                arrived.append(reply._replace(discount=(1 + staleness) ** -self._discount))
                draws += reply.draws
            if self._refills and draws < self._count:
                refill()
        if draws < self._count and end < math.inf:
            self.now = end
        for reply in held:
            heapq.heappush(self._flights, reply)
        return arrived
