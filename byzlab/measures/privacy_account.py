"""A private run's epsilon, for what its clients were really asked to do."""

import logging
from collections.abc import Mapping
from itertools import islice
from typing import Any

from byzlab.algorithms.base import PrivateAlgorithm
from byzlab.algorithms.budget import Exposure, Stage
from byzlab.config.composition import Config
from byzlab.core.tasks import Task
from byzlab.measures.base import Fields, Measure, Rows, RunView
from byzlab.measures.privacy_leaks import leaks
from byzlab.measures.starting_run import has_same_data, starting_run
from byzlab.protocol import messages
from byzlab.protocol.plan import RoundReport
from byzlab.protocol.validation import AskClassLosses

logger = logging.getLogger(__name__)

_DECIDE_CLIENTS = "dataset", "partition", "num_clients", "seed", "baseline"


class PrivacyAccount(Measure):
    """It listens to the server's messages. Where the guarantee fails, it gives no epsilon."""

    def prepare(self) -> None:
        run, algorithm = self.run, self.run.population.algorithm
        self._algorithm = algorithm if isinstance(algorithm, PrivateAlgorithm) else None
        self._unit = "record" if self._algorithm else "client"
        budget = self._algorithm.budget if self._algorithm else run.server.defence.needs.budget
        assert budget is not None
        self._budget, self._is_in_round = budget, False
        mechanism = self._algorithm or run.server.defence.rule
        self._leaks = list(leaks(run, mechanism, by_client=not self._algorithm))
        self._earlier = self._spent_before()
        # By client: its steps at each sampling rate, and the last round in which it trained.
        # Rounds before `since` are known only from the log.
        self.state |= {"steps": {}, "trained": {}, "leaks": set(), "since": 1}
        run.server.pool.listeners.append(self._listen)
        if self._leaks:
            logger.warning("this run will have no epsilon: %s", "; ".join(self._leaks))

    def before_round(self) -> None:
        self._is_in_round = True  # What the server learns from here on may reach the model.

    def after_round(self, report: RoundReport) -> Fields:
        self._is_in_round = False
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.state |= state

    def summarise(self, rows: Rows) -> Fields:
        budget, server = self._budget, self.run.server
        fields: Fields = {"epsilon": None, "delta": budget.delta}
        fields |= {"noise_multiplier": budget.multiplier, "privacy_unit": self._unit}
        if found := [*self._leaks, *sorted(self.state["leaks"])]:
            return fields | {"privacy_void": found}
        joining = Exposure(server.plan.per_round / len(server.plan.participants), server.round - 1)
        own = budget.worst_histories(self._own(rows) if self._algorithm else [[joining]]) or [[]]
        # Any record of the earlier run may be any of this one's.
        histories = [[*before, *stages] for before in self._earlier for stages in own]
        return fields | {"epsilon": budget.spent(histories), "privacy_steps": histories}

    def _own(self, rows: Rows) -> list[list[Exposure]]:
        steps = {client: dict(own) for client, own in self.state["steps"].items()}
        server = self.run.server
        for row in islice(rows, self.state["since"] - 1):
            for client in set(row["selected"]):
                self._count(steps, Task(client, 1, server.model, server.plan.default_instruction))
        return [[Exposure(*pair) for pair in own.items()] for own in steps.values()]

    def _listen(self, message: messages.Message) -> None:
        if isinstance(message, messages.Train):
            trained = self.state["trained"]
            for client, instruction in message.instructions.items():
                if trained.get(client, 0) >= message.round:
                    self.state["leaks"].add(
                        "a client trained twice in a round, with the same noise"
                    )
                trained[client] = message.round
                self._count(
                    self.state["steps"], Task(client, message.round, message.latest, instruction)
                )
        elif self._is_in_round and (
            isinstance(message, messages.AskLosses | AskClassLosses)
            or (isinstance(message, messages.Evaluate) and message.split != "test")
        ):
            self.state["leaks"].add("clients were asked for their losses, which have no noise")

    def _count(self, steps: dict[int, dict[float, int]], task: Task) -> None:
        rate, count = self._algorithm.exposure(task) if self._algorithm else (0, 0)
        if count:
            own = steps.setdefault(task.client, {})
            own[rate] = own.get(rate, 0) + count

    def _spent_before(self) -> list[list[Stage]]:
        """The histories behind the model that the run starts from."""
        run, start = self.run, self.run.settings.start_from
        if start.get("path") is None:
            return [[]]
        summary, config = starting_run(run, run.server.model) or ({}, {})
        if start.get("public"):
            return [[]]
        if "privacy_steps" not in summary:
            reason = "has no guarantee (if it never saw these samples, set start_from.public=true)"
        elif summary["privacy_unit"] != self._unit:
            reason = f"protects a {summary['privacy_unit']}, not a {self._unit}"
        elif not self._algorithm and not _has_same_clients(summary, config, run):
            reason = f"protects other clients (keep its {', '.join(_DECIDE_CLIENTS)})"
        else:
            return [list(map(tuple, history)) for history in summary["privacy_steps"]]
        self._leaks.append(f"the model in start_from {reason}")
        return [[]]


def _has_same_clients(summary: Mapping[str, Any], config: Config, run: RunView) -> bool:
    is_set_alike = all(config[key] == run.config[key] for key in _DECIDE_CLIENTS)
    return is_set_alike and has_same_data(summary, config, run)


def without_fills(description: dict[str, Any]) -> dict[str, Any]:
    """A table's medians are private, and a run that has an epsilon has filled no gap with them."""
    steps = description["preprocessing"]
    if "columns" not in (steps or {}):
        return description
    columns = [{k: v for k, v in step.items() if k != "fill"} for step in steps["columns"]]
    return description | {"preprocessing": {**steps, "columns": columns}}
