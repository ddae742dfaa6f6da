"""A callback that adds fields to a run's log and summary, and what it may look at."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import nn

from byzlab.config.composition import Config
from byzlab.config.settings import Settings
from byzlab.core.metric_info import MetricInfo
from byzlab.core.reach import Lent
from byzlab.core.state import Stateful
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.population import Population
from byzlab.protocol.plan import RoundReport
from byzlab.protocol.transport import InProcess

if TYPE_CHECKING:
    from attacks.support.adversary import Adversary
    from server import Server

Fields = dict[str, Any]
Rows = Iterable[Mapping[str, Any]]  # the log, which may be read more than once


@dataclass(eq=False, repr=False)
class RunView(Lent):
    """A run's parts. Unlike a defence, a measure may know who attacks, and read the test set."""

    config: Config
    settings: Settings
    workload: Workload
    server: "Server"
    adversary: "Adversary"
    population: Population
    unseen: list[int]  # the clients that never train
    methods: tuple[object, ...] = ()  # the parts that a user may have written
    has_diverged: bool = False

    def model(self, client: int | None = None) -> nn.Module:
        """A copy of the global model, or of the one that this client uses."""
        if client is None:
            return self.workload.function().module_of(self.server.model)
        if client not in self.population.ids:
            raise InputError(f"no client has the id {client}: there are {len(self.population.ids)}")
        if self.population.is_personalised and not self.is_in_process:
            raise InputError("personal models stay with the workers: set transport=in_process")
        own = self.population.personal_model(client, self.server.model)
        return self.workload.whole().function().module_of(own)

    def honest_rows(self, report: RoundReport) -> np.ndarray:
        """For each of a round's updates, whether its client did not attack in that round."""
        return ~np.isin(report.updates.ids, list(self.adversary.attackers_in(report.round)))

    @property
    def is_in_process(self) -> bool:
        return isinstance(self.server.pool.transport, InProcess)

    @property
    def has_global_model(self) -> bool:
        return self.settings.baseline != "local" and self.workload.with_private is None

    @cached_property
    def honest(self) -> list[int]:
        """The clients that train, and have no role in an attack or a scenario."""
        return sorted(set(self.population.ids) - {*self.adversary.roles, *self.unseen})


class Measure(Stateful):
    """Every hook is optional. What it keeps in `self.state` survives a resume and a fork."""

    metric_info: Mapping[str, MetricInfo] = {}  # the direction and unit of its fields
    run: RunView  # set before `prepare` is called

    def prepare(self) -> None:
        """Called once, before the run. Raise an `InputError` if it doesn't suit the run."""

    def before_round(self) -> None:
        """Called before the clients are selected."""

    def after_round(self, report: RoundReport) -> Fields:
        """Fields for this round's line of the log."""
        return {}

    def evaluate(self) -> Fields | None:
        """Scores of the model as it is now, for evaluated rounds and the summary.

        None says that the model has diverged, which ends the run.
        """
        return {}

    def after_evaluation(self, round_number: int, scores: Mapping[str, Any]) -> Fields:
        """More such scores, given everyone's. Unlike `evaluate`, it may change its state."""
        return {}

    def after_logging(self, row: Mapping[str, Any]) -> None:
        """Called with the round's whole line, once that is in the run's folder."""

    def summarise(self, rows: Rows) -> Fields:
        """Fields for the summary, once the run has ended."""
        return {}
