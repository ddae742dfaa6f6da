"""One cell of a table: a metric over the seeds of one setup."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from byzlab.report.grouping import seeds_of_one_setup
from byzlab.report.metrics import Metric
from byzlab.report.reading import Run
from byzlab.report.statistics import PairedTest
from byzlab.store.caveats import CAVEATS, Caveat

DIVERGED, FAILED, UNREACHED, INCOMPLETE = "†", "‡", "§", "*"
UNLIKE = "≠"
NO_RESULT = frozenset({"missing", "illegal", "failed"})  # statuses
BETTER, WORSE = "↑", "↓"
MARK_MEANINGS = {
    DIVERGED: "includes a diverged run, whose accuracy counts as chance; its errors are left out",
    FAILED: "a run that failed, or to which the method does not apply, is left out",
    UNREACHED: "a run that never reached the target is left out",
    INCOMPLETE: "some attacks have no result, so the true worst case may be worse",
    **{caveat.mark: caveat.footnote for caveat in CAVEATS},
}


@dataclass(frozen=True)
class Cell:
    metric: Metric
    values: tuple[float, ...] = ()
    seeds: tuple[int, ...] = ()  # of the values
    members: Sequence[Run] = field(default=(), compare=False, repr=False)
    runs: int = 0
    diverged: int = 0
    failed: int = 0
    crashed: int = 0  # of those that failed
    illegal: int = 0  # not among those that failed
    unreached: int = 0
    caveats: frozenset[Caveat] = frozenset()
    attack: str | None = None  # in a worst case, the attack that caused it
    incomplete: bool = False
    unlike: bool = False  # it and its rivals differ in more than the table shows
    best: bool = False
    untested: bool = False  # it has rivals, but too few seeds to tell it from the best
    test: PairedTest | None = None  # against the table's reference
    differs: bool = False  # by that test
    rank: float | None = None  # set only in a cell of mean ranks

    @classmethod
    def measure(cls, metric: Metric, runs: Sequence[Run]) -> "Cell":
        runs = seeds_of_one_setup(runs) if runs else runs
        measured = [
            (run.settings.get("seed", 0), metric.measure(run)) for run in runs if not run.failed
        ]
        known = [(seed, v) for seed, v in measured if v is not None and math.isfinite(v)]
        caveats = {caveat for run in runs if not run.failed for caveat in run.caveats}
        if any(caveat.voids == metric.field for caveat in caveats):
            known = []
        return cls(
            metric,
            values=tuple(value for _, value in known),
            seeds=tuple(seed for seed, _ in known),
            members=runs,
            runs=len(runs),
            diverged=sum(run.status == "diverged" for run in runs),
            failed=sum(run.ending == "failed" for run in runs),
            illegal=sum(run.is_illegal for run in runs),
            crashed=sum(run.crashed for run in runs),
            unreached=sum(value == math.inf for _, value in measured),
            caveats=frozenset(c for c in caveats if metric.field.startswith(c.concerns)),
        )

    @property
    def by_seed(self) -> dict[int, float]:
        return dict(zip(self.seeds, self.values, strict=True))

    @property
    def arrow(self) -> str:
        if self.test is None or not (self.differs and self.metric.sign):
            return ""
        return BETTER if self.metric.sign * self.test.difference > 0 else WORSE

    @property
    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation, which one seed doesn't have."""
        return stdev(self.values) if len(self.values) > 1 else None

    @property
    def status(self) -> str:
        """`ok`, or why there is no number."""
        reasons = {
            "ok": self.values or self.rank is not None,
            "missing": not self.runs,
            "illegal": self.runs == self.illegal,
            "diverged": self._lost_to_divergence,
            "not reached": self.unreached,
            "crashed": self.crashed,
            "failed": self.failed,
        }
        return next((word for word, holds in reasons.items() if holds), "n/a")

    @property
    def reasons(self) -> list[str]:
        """Why some of its runs have no result."""
        return list(dict.fromkeys(str(r.summary.get("error")) for r in self.members if r.failed))

    @property
    def marks(self) -> str:
        flags = {
            DIVERGED: self.diverged,
            FAILED: self.failed or self.illegal,
            UNREACHED: self.unreached,
            INCOMPLETE: self.incomplete,
            UNLIKE: self.unlike,
            **{caveat.mark: caveat in self.caveats for caveat in CAVEATS},
        }
        marks = "".join(mark for mark, holds in flags.items() if holds)
        return marks if self.values or self.is_void else ""

    @property
    def is_void(self) -> bool:
        return any(caveat.voids == self.metric.field for caveat in self.caveats)

    @property
    def merit(self) -> tuple[float, float]:
        """A ranking key, higher being better: first fewer seeds without a value, then the mean."""
        measured = max(self.runs - self.failed - self.illegal + self.crashed, 1)
        has_lost = self.unreached or self.crashed or self._lost_to_divergence
        lost = 1 - len(self.values) / measured if has_lost else 0
        return -lost, self.metric.sign * (self.mean or 0)

    @property
    def _lost_to_divergence(self) -> bool:
        return bool(self.diverged) and not self.metric.survives_divergence

    @property
    def shown_merit(self) -> tuple[float, float]:
        """`merit`, with the mean rounded as it is printed."""
        return self.merit[0], self.metric.sign * float(self.metric.format(self.mean or 0))
