"""What a cell measures: a summary's field, or a number drawn from a run's rounds."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from byzlab.core.metric_info import MetricInfo, declared_in, info_of
from byzlab.errors import InputError, unknown
from byzlab.report.names import field_title
from byzlab.report.reading import Row, Run, flatten

_SYNTAX = re.compile(
    r"(?P<field>[^@]+)(?:@(?:(?P<best>best)|(?P<peak>peak)|last(?P<last>[1-9]\d*)"
    r"|(?P<goal>[^=]+)=(?P<target>\d*\.?\d+(?:e-?\d+)?)(?P<percent>%?)))?"
)
# Each round logs its own. Along an axis, and up to a target, they count from the run's start.
ADDED_UP = ("samples", "bytes_written", "bytes_read", "local_computations")
AXES = ("round", "simulated_seconds", *ADDED_UP)
_NEEDS_NO_MODEL = re.compile(r"attack_success|attacker_|detect|false_alarm")


def lookup(fields: Mapping[str, Any], path: str) -> float | None:
    """The number at a dotted path, such as `detection_ratio.sign_flip` or `recall.7`."""
    if path == "detection_precision" and fields.get("detection_recall", 0) is None:
        return None  # Earlier releases stored 0 where there was no attacker to flag.
    node: Any = fields
    for step in path.split("."):
        if isinstance(node, list):
            node = node[int(step)] if step.isdecimal() and int(step) < len(node) else None
        else:
            node = node.get(step) if isinstance(node, Mapping) else None
    return float(node) if isinstance(node, int | float) else None


def headline(runs: Iterable[Run]) -> str:
    """The main metric of these runs' objective."""
    names = sorted({run.summary["headline"] for run in runs if not run.failed})
    if len(names) > 1:
        raise InputError(
            f"these runs' objectives are measured by {' and '.join(names)}: "
            "name a metric, or keep one objective with --where"
        )
    return names[0] if names else "accuracy"


@dataclass(frozen=True)
class Metric:
    name: str
    field: str
    at_best: bool = False  # in the best round on validation
    last: int | None = None  # the mean of this many evaluations
    goal: str | None = None  # in the first round in which this field reaches `target`
    target: float = 0.0
    label: str | None = None  # the user's own title
    declared: frozenset[tuple[str, MetricInfo]] = frozenset()  # by the runs' objectives
    at_peak: bool = False  # in the round in which it is best, which is a choice by test data

    @classmethod
    def of(cls, name: str | None, runs: Sequence[Run], labels: Mapping[str, str]) -> "Metric":
        """By default the runs' headline metric. Their objective says which way that is better."""
        name = name or headline(runs)
        # The latest run's declaration wins, since older runs may lack one.
        in_order = sorted(runs, key=lambda run: run.requested)
        declared = {k: v for run in in_order for k, v in declared_in(run.summary).items()}
        return replace(cls.parse(name, frozenset(declared.items())), label=labels.get(name))

    @classmethod
    def parse(
        cls, name: str, declared: frozenset[tuple[str, MetricInfo]] = frozenset()
    ) -> "Metric":
        if (match := _SYNTAX.fullmatch(name)) is None:
            raise InputError(
                f"cannot read the metric '{name}': write it like accuracy, accuracy@best, "
                "accuracy@last5, rounds@accuracy=0.6 or simulated_seconds@accuracy=0.6"
            )
        field, goal = match["field"], match["goal"]
        if goal is None:
            last, is_best, is_peak = int(match["last"] or 0), match["best"], match["peak"]
            metric = cls(name, field, bool(is_best), last or None, at_peak=bool(is_peak))
        else:
            target = float(match["target"] + ("e-2" if match["percent"] else ""))
            metric = cls(name, "round" if field == "rounds" else field, goal=goal, target=target)
        metric = replace(metric, declared=declared)
        if goal and metric._is_share(goal) and target > 1:
            raise InputError(f"{goal} is at most 1: write {target / 100:g} or {target:g}%")
        return metric

    @property
    def reads_rounds(self) -> bool:
        return self.at_best or self.at_peak or self.last is not None or self.goal is not None

    @property
    def _adds_up(self) -> bool:
        return self.goal is not None and self.field in ADDED_UP

    @property
    def traced(self) -> str:
        """The per-round field that this metric summarises."""
        return self.goal or self.field

    @property
    def scale(self) -> int:
        return 100 if self._is_share(self.field) else 1

    @property
    def sign(self) -> int:
        """1 if higher is better, -1 if lower is, and 0 if no direction is declared."""
        return self._sign_of(self.field)

    def _sign_of(self, field: str) -> int:
        return {True: 1, False: -1, None: 0}[info_of(field, dict(self.declared)).higher_is_better]

    def _is_share(self, field: str) -> bool:
        return info_of(field, dict(self.declared)).is_share

    def how_to_declare(self) -> str:
        return f"nothing says which way {self.traced} is better: declare it in `metric_info`"

    @property
    def survives_divergence(self) -> bool:
        """Whether divergence leaves this metric defined, if it would otherwise have been."""
        return bool(_NEEDS_NO_MODEL.match(self.field))

    @property
    def title(self) -> str:
        if self.label is not None:
            return self.label
        title = field_title(self.field) + (" (%)" if self._is_share(self.field) else "")
        if self.goal is not None:
            target = f"{self.target * 100:g}%" if self._is_share(self.goal) else f"{self.target:g}"
            what = "Rounds" if self.field == "round" else title
            return f"{what} to {target} {field_title(self.goal).lower()}"
        if self.last is not None:
            return f"{title}, mean of the last {self.last} evaluations"
        if self.at_peak:
            return f"{title}, the best of all evaluations"
        return f"{title} at the best validation round" if self.at_best else title

    def format(self, value: float, beside: float | None = None) -> str:
        """Rounded for a table. A deviation gets the decimals of the mean that it is `beside`."""
        size = abs(value if beside is None else beside)
        if size >= 1e6 or (0 < size < 1e-4 and not self._is_share(self.field)):
            return f"{value:.2e}"
        if self._is_share(self.field) or self.field.startswith(
            ("round", "first_detected", "lifespan")
        ):
            return f"{value:.1f}"
        decimals = 2 - math.floor(math.log10(size)) if size else 0  # three significant digits
        return f"{value:.{max(decimals, 0)}f}"

    def measure(self, run: Run) -> float | None:
        """In displayed units. None where it is undefined, and infinity if a target was not met."""
        is_chance = run.status == "diverged" and self.goal is None
        if is_chance or not self.reads_rounds:
            field = "accuracy" if is_chance and self.field == "best_accuracy" else self.field
            value = lookup(run.summary, field)
            return None if value is None else value * self.scale
        if self.name not in run.summary.get("thinned_for", [self.name]):
            raise InputError(f"{run.path} was exported without the rounds that {self.name} needs")
        rows = run.rounds()
        if used := self.rows_used(run, rows):
            values = [v for row in used if (v := lookup(row, self.field)) is not None]
            return (sum if self._adds_up else fmean)(values) * self.scale if values else None
        is_logged = any(lookup(row, self.traced) is not None for row in rows)
        return math.inf if self.goal and (is_logged or run.status == "diverged") else None

    def rows_used(self, run: Run, rows: Sequence[Row]) -> list[Row]:
        if self.at_best:
            return [row for row in rows if row["round"] == run.summary.get("best_round")]
        logged = [(r, value) for r in rows if (value := lookup(r, self.traced)) is not None]
        if logged and (self.goal or self.at_peak) and not self._sign_of(self.traced):
            raise InputError(self.how_to_declare())
        if self.goal is not None:
            sign = self._sign_of(self.goal)
            met = [row for row, value in logged if sign * value >= sign * self.target][:1]
            return (
                [r for r in rows if r["round"] <= met[0]["round"]] if met and self._adds_up else met
            )
        if self.at_peak and logged:
            return [max(logged, key=lambda entry: self.sign * entry[1])[0]]
        return [row for row, _ in logged[-self.last :]] if self.last else []

    def why_undefined(self, runs: Iterable[Run]) -> InputError:
        """The error for a metric that no run has."""
        finished = [run for run in runs if not run.failed]
        records = finished[0].rounds() if self.reads_rounds else [r.summary for r in finished]
        numeric = {
            path
            for record in records
            for path, value in flatten(record).items()
            if value is None or isinstance(value, int | float)
        }
        for field in (self.traced, self.field):
            if any(isinstance(record.get(field), list) for record in records):
                return InputError(f"{field} is a list: choose an entry, as in {field}.0")
            if field not in numeric:
                if not self.reads_rounds and any(field in row for row in finished[0].rounds()):
                    return InputError(f"{field} is logged by round: ask for {field}@last1 or so")
                return unknown("metric", field, numeric - {"format_version", "higher_is_better"})
        if self.at_best:
            return InputError(
                f"{self.name} needs runs with a validation set: set evaluation.validation"
            )
        return InputError(f"{self.name} is undefined in all of these runs")
