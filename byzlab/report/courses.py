"""A metric's course through one run, up to its end or its divergence."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, cast

from byzlab.errors import InputError
from byzlab.report.metrics import ADDED_UP, Metric, lookup
from byzlab.report.reading import Row, Run


class Course(NamedTuple):
    points: list[tuple[float, float]]  # in displayed units
    diverged_at: float | None
    ruined: float | None  # what a diverged run counts as from then on, if anything


def course_of(run: Run, rows: Sequence[Row], metric: Metric, x: str = "round") -> Course:
    places = [lookup(row, x) for row in rows]
    if x in ADDED_UP and "thinned_for" in run.summary:
        raise InputError(f"{run.path} was exported without the rounds that {x} adds up")
    if x in ADDED_UP and None not in places:
        places = list(accumulate(cast(list[float], places)))
    pairs = zip(places, (lookup(row, metric.field) for row in rows), strict=True)
    points = [(at, y * metric.scale) for at, y in pairs if at is not None and y is not None]
    if run.status != "diverged" or not rows or (end := places[-1]) is None:
        return Course(points, None, None)
    is_replaced = metric.field in (run.summary["headline"], "attack_success")
    ruined = lookup(run.summary, metric.field) if is_replaced else None
    return Course(points, end, None if ruined is None else ruined * metric.scale)
