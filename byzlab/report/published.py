"""Published numbers beside the measured ones, with a verdict for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from byzlab.errors import InputError
from byzlab.report.cells import MARK_MEANINGS, NO_RESULT, Cell
from byzlab.report.formats import Entry, TableText, csv_text
from byzlab.report.keys import ABSENT, describe, matching, spell
from byzlab.report.metrics import Metric
from byzlab.report.names import Names
from byzlab.report.reading import Run
from byzlab.report.spec import Published, PublishedCell, TableSpec, Tolerance

_OTHER_SETUP = "other set-up"
_ROUNDING = 1e-9  # so that a difference equal to the tolerance matches, whatever floats make of it


@dataclass(frozen=True)
class Claim:
    published: PublishedCell
    measured: Cell
    allowed: float
    departures: tuple[str, ...] = ()  # of its runs, from the published set-up

    @property
    def verdict(self) -> str:
        if self.measured.status in NO_RESULT:
            return "not run"
        if self.departures:
            return _OTHER_SETUP
        if self.measured.mean is None or self.measured.unreached:
            return "miss"
        distance = abs(self.measured.mean - self.published.value)
        return "match" if distance <= self.allowed + _ROUNDING else "miss"


class Comparison:
    def __init__(
        self, runs: Sequence[Run], spec: TableSpec, published: Published, tolerance: Tolerance
    ) -> None:
        self._spec, self._source, self._tolerance = spec, published.source, tolerance
        self._keys = list(dict.fromkeys(key for cell in published.cells for key in cell.where))
        self._notes = ["some runs did not record whether they kept to the published set-up"] * any(
            run.departures is None for run in runs
        )
        self.claims = [self._judge(runs, cell) for cell in published.cells]

    def sheet(self, *, paper: bool) -> TableText:
        titles = {claim.measured.metric.name: claim.measured.metric.title for claim in self.claims}
        names = Names(titles | self._spec.labels, paper=paper)
        verdicts = [claim.verdict for claim in self.claims]
        tally = ", ".join(f"{verdicts.count(v)} {v}" for v in ("match", "miss", "not run"))
        departed = list(dict.fromkeys(d for claim in self.claims for d in claim.departures))
        if departed:
            tally += (
                f", {verdicts.count(_OTHER_SETUP)} of another set-up, with {', '.join(departed)}"
            )
        rule = f"{self._tolerance.absolute:g} of the published value"
        if self._tolerance.deviations:
            rule += f", or within {self._tolerance.deviations:g} times its deviation"
        title = next(iter(titles.values())) if len(titles) == 1 else "Results"
        marks = "".join(claim.measured.marks for claim in self.claims)
        return TableText(
            f"{title}, published and measured: {tally}. A match lies within {rule}. "
            f"Source: {self._source.strip().removesuffix('.')}.",
            corner=[names.key(key) for key in self._keys],
            heads=[[name.capitalize() if paper else name] for name in _HEADS],
            stubs=[list(map(names.option, self._keys, self._labels(c))) for c in self.claims],
            entries=[_entries(claim) for claim in self.claims],
            legend=[f"{mark} {text}" for mark, text in MARK_MEANINGS.items() if mark in marks],
            notes=self._notes,
        )

    def to_csv(self) -> str:
        return csv_text([self._record(claim) for claim in self.claims])

    def _judge(self, runs: Sequence[Run], cell: PublishedCell) -> Claim:
        where = dict(cell.where)
        if "metric" not in where and len(self._spec.metric) > 1:
            raise InputError(f"the published cell {describe(where)} must name its metric")
        metric = Metric.of(where.pop("metric", self._spec.metric[0]), runs, {})
        try:
            measured = Cell.measure(metric, members := matching(runs, where))
        except InputError as error:
            raise InputError(f"the published cell {describe(where)}: {error}") from error
        spread = self._tolerance.deviations * (cell.deviation or 0)
        departures = tuple(d for run in members if not run.failed for d in run.departures or ())
        return Claim(cell, measured, max(self._tolerance.absolute, spread), departures)

    def _labels(self, claim: Claim) -> list[str]:
        return [spell(claim.published.where.get(key, ABSENT)) for key in self._keys]

    def _record(self, claim: Claim) -> dict[str, Any]:
        return {
            **dict(zip(self._keys, self._labels(claim), strict=True)),
            "metric": claim.measured.metric.name,
            "published": claim.published.value,
            "published_deviation": claim.published.deviation,
            "measured": claim.measured.mean,
            "measured_deviation": claim.measured.deviation,
            "seeds": len(claim.measured.values),
            "allowed": claim.allowed,
            "verdict": claim.verdict,
            "source": self._source,
            "departures": "; ".join(dict.fromkeys(claim.departures)),
            "caveats": " ".join(sorted(caveat.field for caveat in claim.measured.caveats)),
        }


_HEADS = ("published", "measured", "seeds", "allowed", "verdict")


def _entries(claim: Claim) -> list[Entry]:
    theirs, ours = claim.published, claim.measured
    if ours.mean is None:
        measured = Entry(ABSENT if ours.status == "missing" else ours.status)
    else:
        spread = "" if ours.deviation is None else f"{ours.deviation:.2f}"
        measured = Entry(f"{ours.mean:.2f}", spread, ours.marks)
    return [
        Entry(f"{theirs.value:.2f}", "" if theirs.deviation is None else f"{theirs.deviation:.2f}"),
        measured,
        Entry(str(len(ours.values))),
        Entry(f"{claim.allowed:.2f}"),
        Entry(claim.verdict),
    ]
