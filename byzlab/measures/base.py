"""A callback that adds fields to a run's log and summary, and what it may look at."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import nn

from byzlab.config.composition import Config
from byzlab.config.settings import Settings
from byzlab.core.metric_info import MetricInfo
from byzlab.core.reach import Lent
from byzlab.core.state import Stateful
from byzlab.engines.workload import Workload
from byzlab.protocol.plan import RoundReport

if TYPE_CHECKING:
    from attacks.support.adversary import Adversary
    from clients import Population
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
    population: "Population"
    unseen: list[int]  # the clients that never train
    methods: tuple[object, ...] = ()  # the parts that a user may have written
    has_diverged: bool = False

    def model(self) -> nn.Module:
        """A copy of the global model."""
        return self.workload.function().module_of(self.server.model)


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
