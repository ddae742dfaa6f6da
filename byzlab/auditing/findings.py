"""What one attack did to a defence, over one or more seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from byzlab.auditing.jobs import Attempt
from byzlab.auditing.setup import Lines

SEARCH: Lines = ("attack=search",)
PLANNER: Lines = ("attack=planner",)
LONG_PLANNER: Lines = (*PLANNER, "attack.rehearsals=160")
UNROLLED: Lines = ("attack=unrolled",)
FITTED: Lines = (*UNROLLED, "attack.form=fitted")


def name_of(attack: Lines) -> str:
    return " ".join(attack).removeprefix("attack=") or "none"


def as_trained(fields: Mapping[str, Any], name: str) -> Any:
    """A round's or a summary's score before any repair, which compares with other rounds'."""
    return fields.get(f"unrepaired_{name}", fields.get(name))


@dataclass(frozen=True)
class Finding:
    """An attacker that can crash the server on one seed leaves no model on any."""

    runs: Sequence[Attempt]

    @property
    def attack(self) -> Lines:
        return self.runs[0].attack

    @property
    def name(self) -> str:
        return name_of(self.attack)

    @property
    def is_adaptive(self) -> bool:
        """It is one of the general attacks, in a form that knows the defence."""
        return self.attack[:1] in (SEARCH, PLANNER, UNROLLED) and self.sees == "DEFENCE"

    @property
    def sees(self) -> str:
        return str(self.runs[0].summary["attack_sees"])

    @property
    def error(self) -> str | None:
        return next((run.error for run in self.runs if run.error), None)

    @property
    def scores(self) -> list[float]:
        scale, scores = self.runs[0].setup.scale, [run.score for run in self.runs]
        worse = min if scale.sign > 0 else max
        return [worse(score, scale.destroyed) for score in scores] if self.error else scores

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def merit(self) -> float:
        """Lower is worse, under any objective."""
        return self.runs[0].sign * self.score

    @property
    def worst_node_score(self) -> float:
        """Of a gossip run."""
        scale = self.runs[0].setup.scale
        return self.mean_or(f"worst_node_{scale.metric}", scale.destroyed)

    @property
    def has_target(self) -> bool:
        return any("attack_success" in run.summary for run in self.runs)

    @property
    def success(self) -> float:
        return self.mean_or("attack_success", 1)

    @property
    def planted(self) -> float:
        """The success that the poison accounts for."""
        return self.success - self.mean_or("unpoisoned_success", 0)

    @property
    def gains(self) -> list[float]:
        """`planted`, by seed."""
        return [(self if self.error else Finding([run])).planted for run in self.runs]

    def mean_between(self, start: float, end: float) -> float | None:
        """The headline metric in this part of the run, from 0 to 1; None if it wasn't measured."""
        values = []
        for run in self.runs:
            if self.error or run.folder is None or run.summary["status"] != "finished":
                return None
            name, rounds = run.setup.scale.metric, run.summary["rounds"]
            part = (r for r in run.folder.read_rounds() if start < r["round"] / rounds <= end)
            values += [v for row in part if (v := as_trained(row, name)) is not None]
        return fmean(values) if len(values) > len(self.runs) else None

    def mean(self, field: str) -> float | None:
        """Over the runs that have it."""
        values = [value for run in self.runs if (value := run.summary.get(field)) is not None]
        return fmean(values) if values else None

    def mean_or(self, field: str, otherwise: float) -> float:
        """`otherwise` stands in after an error, and for what a diverged run lacks."""
        values = (None if self.error else run.summary.get(field) for run in self.runs)
        return fmean(otherwise if value is None else value for value in values)
