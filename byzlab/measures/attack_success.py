"""How often a targeted attack succeeds, how often it would without poison, and for how long."""

from collections.abc import Mapping
from statistics import mean
from typing import TYPE_CHECKING, Any

from byzlab.config.composition import Config
from byzlab.config.options import option_node
from byzlab.config.settings import Settings, SuccessSettings
from byzlab.core.attributes import Attributes
from byzlab.core.doubles import Double
from byzlab.core.layout import ModelState
from byzlab.core.state import Checkpointed
from byzlab.errors import InputError
from byzlab.evaluation.model import success_fields
from byzlab.measures.base import Fields, Measure, Rows
from byzlab.population import Population
from byzlab.protocol.messages import AskSuccess
from byzlab.protocol.pool import column
from byzlab.topology.settings import is_gossip

if TYPE_CHECKING:
    from attacks.support.adversary import Adversary
    from server import Server


class AttackSuccess(Measure):
    def __init__(self, unpoisoned: "Unpoisoned | None") -> None:
        self.unpoisoned = unpoisoned

    def evaluate(self) -> Fields:
        server, twin = self.run.server, self.unpoisoned
        clean = twin.model_at(server.round, server.plan.repair.is_closed) if twin else None
        return self._fields(server.model, clean)

    def before_repair(self, model: ModelState) -> Fields:
        """The same fields before the latest repair. Call it after `evaluate`."""
        return self._fields(model, self.unpoisoned.unrepaired if self.unpoisoned else None)

    def summarise(self, rows: Rows) -> Fields:
        run = self.run
        if run.has_diverged:  # The worst case, so that diverging never flatters a rule.
            return {"attack_success": 1.0} if run.adversary.success_sets() else {}
        return lifespans(rows, run.adversary, run.settings.success.threshold)

    def state_dict(self) -> dict[str, Any]:
        return self.unpoisoned.state_dict() if self.unpoisoned else {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self.unpoisoned and state:  # Without one, it plays its rounds from the start.
            self.unpoisoned.load_state_dict(state)

    def _fields(self, model: ModelState, clean: ModelState | None) -> Fields:
        fields = success_fields(self._success_on(model))
        if clean is not None:
            fields |= success_fields(self._success_on(clean, is_twins=True), "unpoisoned_success")
        return fields

    def _success_on(self, model: ModelState, is_twins: bool = False) -> dict[str, float]:
        """The attackers' hosts measure it, since only they hold a trigger that has been learnt."""
        groups = {group.name: sorted(group.members) for group in self.run.adversary.targeted}
        asked = sorted(client for members in groups.values() for client in members)
        reports = self.run.server.pool.send(AskSuccess(clients=asked, model=model))
        rates = {name: column(reports, "success", members) for name, members in groups.items()}
        return {name: mean(r[r >= 0].tolist()) for name, r in rates.items() if (r >= 0).any()}


class Unpoisoned:
    """The server of the same run without any attack. It plays its rounds when asked for a model."""

    def __init__(
        self, server: "Server", population: Population, attributes: Attributes, apart: Double[Any]
    ) -> None:
        self.server, self.population = server, population
        self._attributes, self._apart = attributes, apart

    @property
    def unrepaired(self) -> ModelState | None:
        return self.server.plan.repair.unrepaired

    def model_at(self, round_number: int, is_closed: bool = False) -> ModelState | None:
        """As that round starts, or as a run that ends there hands it over. None if it diverged."""
        server = self.server
        with self._apart.acting():
            while server.round < round_number and server.model.is_finite():
                server.run_round()
            if is_closed:
                server.finish_model()
        return server.model if server.model.is_finite() else None

    def state_dict(self) -> dict[str, Any]:
        with self._apart.acting():
            return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        with self._apart.acting():
            for name, part in self._parts().items():
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Checkpointed]:
        server = self.server
        return {"server": server, "population": server.pool, "attributes": self._attributes}


def needs_unpoisoned(success: SuccessSettings, adversary: "Adversary") -> bool:
    """It also refuses settings under `success` that the attacks would ignore."""
    targeted = adversary.targeted
    if adversary.groups and not targeted and success.unpoisoned:
        raise InputError("success.unpoisoned has no effect: no attack has a target")
    is_tuned = success.threshold != SuccessSettings.threshold
    if adversary.groups and is_tuned and not _stops(adversary):
        raise InputError("success.threshold has no effect until an attack with a target has a stop")
    if success.unpoisoned is None:
        return any(group.attack.measures_unpoisoned for group in targeted)
    return success.unpoisoned and bool(targeted)


def without_attack(config: Config, settings: Settings) -> Config:
    """From a config with its derived values. The defence, its f and every keyed draw stay."""
    if is_gossip(settings.topology):  # Its nodes' f follows from num_byzantine.
        return config | {name: {"name": "none"} for name in ("attack", "scenario", "measure")}
    per_round = settings.per_round and min(settings.per_round, config["num_clients"])
    return config | {
        "attack": {"name": "none"},
        "scenario": {"name": "none"},
        "transport": {**option_node("transport", "in_process"), "name": "in_process"},
        "measure": {"name": "none"},
        "num_byzantine": 0,
        "num_fake": 0,
        "f": max(0, config["f"] - settings.num_fake),
        "per_round": per_round,
    }


def lifespans(rows: Rows, adversary: "Adversary", threshold: float) -> Fields:
    """The summary's fields, for the attacks with a target that stopped before the run did."""
    if not (stops := _stops(adversary)):
        return {}
    courses: dict[str, dict[int, float]] = {n: {} for n in adversary.success_sets() if n in stops}
    for row in (row for row in rows if "attack_success" in row):
        rates: Fields = dict.fromkeys(stops, row["attack_success"])
        rates = row.get("attack_success_by_group") or rates
        for name in courses.keys() & rates.keys():
            courses[name][row["round"]] = rates[name]
    spans = {
        name: lifespan(course, stops[name], threshold)
        for name, course in courses.items()
        if course and max(course) > stops[name]
    }
    if not spans:
        return {}
    by_group = {name: rounds for name, (rounds, _) in spans.items()}
    return {
        "lifespan": max(by_group.values()),
        "lifespan_censored": any(is_censored for _, is_censored in spans.values()),
        "last_attack_round": {name: stops[name] for name in spans},
        **({"lifespan_by_group": by_group} if len(spans) > 1 else {}),
    }


def lifespan(course: Mapping[int, float], stop: int, threshold: float) -> tuple[int, bool]:
    """Rounds from `stop` until success is seen under the threshold, and whether it never is."""
    earlier = [rate for number, rate in course.items() if number <= stop]
    was_alive = bool(earlier) and earlier[-1] >= threshold
    for number, rate in course.items():
        if number >= stop:
            if rate < threshold:
                return (number - stop if was_alive else 0), False
            was_alive = True
    return max(course) - stop, True


def _stops(adversary: "Adversary") -> dict[str, int]:
    return {g.name: g.timing.stop for g in adversary.targeted if g.timing.stop is not None}
