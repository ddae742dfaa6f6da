"""A private run's epsilon, for what its clients were really asked to do."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from byzlab.algorithms.budget import Budget, Exposure, Stage
from byzlab.algorithms.dp_sgd import DPSGD
from byzlab.config.composition import Config
from byzlab.core.state import Stateful
from byzlab.core.tasks import Task
from byzlab.errors import InputError
from byzlab.protocol import messages
from byzlab.protocol.validation import AskClassLosses
from byzlab.runs.folder import RunFolder
from byzlab.runs.pinning import named_file
from byzlab.runs.privacy import private_rule
from byzlab.runs.privacy_leaks import leaks

if TYPE_CHECKING:
    from byzlab.runs.simulation import Simulation

logger = logging.getLogger(__name__)

_DECIDE_CLIENTS = "dataset", "partition", "num_clients", "seed", "baseline"


class Account(Stateful):
    """It listens to the server's messages. Where the guarantee fails, it gives no epsilon."""

    def __init__(self, simulation: "Simulation", mechanism: Any) -> None:
        self._simulation, self._mechanism = simulation, mechanism
        self._by_client = not isinstance(mechanism, DPSGD)
        self._unit = "client" if self._by_client else "record"
        self._budget: Budget = mechanism.budget
        self._leaks = list(leaks(simulation, mechanism, self._by_client))
        self._earlier = self._spent_before()
        self._is_in_round = False
        # By client: its steps at each sampling rate, and the last round in which it trained.
        self.state |= {"steps": {}, "trained": {}, "leaks": set(), "since": 1}
        simulation.server.pool.listeners.append(self._listen)
        if self._leaks:
            logger.warning("this run will have no epsilon: %s", "; ".join(self._leaks))

    @staticmethod
    def of(simulation: "Simulation") -> "Account | None":
        algorithm = simulation.population.algorithm
        mechanism = private_rule(simulation.server.defence) or algorithm
        is_private = mechanism is not algorithm or isinstance(algorithm, DPSGD)
        return Account(simulation, mechanism) if is_private else None

    @contextmanager
    def round(self) -> Iterator[None]:
        """What the server learns within this may reach the model. Evaluation comes after it."""
        self._is_in_round = True
        yield
        self._is_in_round = False

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.state |= state or {"since": self._simulation.server.round}

    def summarise(self, rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        budget, rounds = self._budget, self._simulation.server.round - 1
        fields: dict[str, Any] = {"epsilon": None, "delta": budget.delta}
        fields |= {"noise_multiplier": budget.multiplier, "privacy_unit": self._unit}
        if found := [*self._leaks, *sorted(self.state["leaks"])]:
            return fields | {"privacy_void": found}
        exposed = [[Exposure(self._mechanism.rate, rounds)]] if self._by_client else self._own(rows)
        # Any record of the earlier run may be any of this one's.
        own = budget.worst_histories(exposed) or [[]]
        histories = [[*before, *stages] for before in self._earlier for stages in own]
        return fields | {"epsilon": budget.spent(histories), "privacy_steps": histories}

    def _own(self, rows: Iterable[Mapping[str, Any]]) -> list[list[Exposure]]:
        steps = {client: dict(own) for client, own in self.state["steps"].items()}
        server = self._simulation.server
        for row in rows:  # A checkpoint of release 47b30bb holds no account, but a log.
            for client in set(row["selected"]) if row["round"] < self.state["since"] else ():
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
                if not self._by_client:
                    task = Task(client, message.round, message.latest, instruction)
                    self._count(self.state["steps"], task)
        elif isinstance(message, messages.AskLosses | AskClassLosses) or (
            self._is_in_round and isinstance(message, messages.Evaluate) and message.split != "test"
        ):
            self.state["leaks"].add("clients were asked for their losses, which have no noise")

    def _count(self, steps: dict[int, dict[float, int]], task: Task) -> None:
        rate, count = self._mechanism.exposure(task)
        if count:
            own = steps.setdefault(task.client, {})
            own[rate] = own.get(rate, 0) + count

    def _spent_before(self) -> list[list[Stage]]:
        """The histories behind the model that the run starts from."""
        simulation, start = self._simulation, self._simulation.settings.start_from or {}
        if start.get("path") is None:
            return [[]]
        folder = RunFolder(named_file(str(start["path"])).parent)
        summary = folder.read_summary() or {}
        is_its_model = summary.get("model_sha256") == simulation.server.model.sha256()
        config = folder.read_config() if is_its_model else {}
        if start.get("public"):
            if is_its_model and _has_same_data(summary, config, simulation):
                raise InputError("start_from.public is untrue: that run trained on this run's data")
            return [[]]
        if not (is_its_model and "privacy_steps" in summary):
            reason = "has no guarantee (if it never saw these samples, set start_from.public=true)"
        elif summary["privacy_unit"] != self._unit:
            reason = f"protects a {summary['privacy_unit']}, not a {self._unit}"
        elif self._by_client and not _has_same_clients(summary, config, simulation):
            reason = f"protects other clients (keep its {', '.join(_DECIDE_CLIENTS)})"
        else:
            return [list(map(tuple, history)) for history in summary["privacy_steps"]]
        self._leaks.append(f"the model in start_from {reason}")
        return [[]]


def _has_same_data(summary: Mapping[str, Any], config: Config, simulation: "Simulation") -> bool:
    if fingerprint := simulation.workload.data.dataset.fingerprint:
        return bool(summary["sources"].get("data") == fingerprint)
    return bool(config["dataset"] == simulation.config["dataset"])


def _has_same_clients(summary: Mapping[str, Any], config: Config, simulation: "Simulation") -> bool:
    is_set_alike = all(config[key] == simulation.config[key] for key in _DECIDE_CLIENTS)
    return is_set_alike and _has_same_data(summary, config, simulation)


def without_fills(description: dict[str, Any]) -> dict[str, Any]:
    """A table's medians are private, and a run that has an epsilon has filled no gap with them."""
    steps = description["preprocessing"]
    if "columns" not in (steps or {}):
        return description
    columns = [{k: v for k, v in step.items() if k != "fill"} for step in steps["columns"]]
    return description | {"preprocessing": {**steps, "columns": columns}}
