"""What a table shows, as the command line or an experiment's `report` asks for it."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from byzlab.config.ranges import NonNegative
from byzlab.errors import InputError
from byzlab.report.keys import ABSENT, label_of
from byzlab.report.metrics import AXES, headline
from byzlab.report.reading import Run
from byzlab.report.statistics import ALPHA
from byzlab.report.versions import group_by

Keys = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
WorstCase = Literal["show", "hide", "only"]
Bold = Literal["test", "best"]


def _letters(axes: Any) -> Any:
    return list(axes) if isinstance(axes, str) else axes


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class PublishedCell(_Strict):
    where: dict[str, Any]
    value: float
    deviation: NonNegative | None = None


class Published(_Strict):
    source: str
    cells: Annotated[list[PublishedCell], Field(min_length=1)]


class Tolerance(_Strict):
    absolute: NonNegative = 0
    deviations: NonNegative = 0


class TableSpec(_Strict):
    rows: Keys | None = None  # None: chosen from what varies
    cols: Keys | None = None
    metric: Annotated[Keys, Field(min_length=1)] = []  # the objective's headline
    where: dict[str, Any] = {}
    worst_case: WorstCase = "show"
    labels: dict[str, str] = {}
    interval: bool = False  # show the confidence interval in place of the deviation
    against: str | None = None  # the method that all others are tested against
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = ALPHA
    bold: Bold = "test"  # or the best mean alone
    ranks: bool = False
    emphasise: Keys = []
    log: Annotated[list[Literal["x", "y"]], BeforeValidator(_letters)] = []  # the figures' axes
    x: Literal[AXES] = "round"  # type: ignore[valid-type]
    published: Published | None = None
    tolerance: Tolerance | None = None

    def with_metric(self, runs: Sequence[Run]) -> "TableSpec":
        return self if self.metric else self.model_copy(update={"metric": [headline(runs)]})


def table_spec(node: Any, where: str = "") -> TableSpec:
    try:
        spec = TableSpec.model_validate(node)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(filter(None, [where, *map(str, problem["loc"])]))
        raise InputError(f"{place}: {problem['msg']}") from error
    if (spec.published is None) != (spec.tolerance is None):
        raise InputError(f"{where}: published and tolerance must be given together")
    return spec


def stored_tables(runs: Sequence[Run]) -> Iterator[tuple[str | None, TableSpec | None, list[Run]]]:
    """Each table that the runs' experiments ask for, with its name and its experiment's runs.

    The runs of no such experiment come last, with None for both name and table.
    """
    others: list[Run] = []
    experiments = group_by(runs, lambda run: _experiment(run).get("name"))
    for experiment, members in experiments.items():
        latest = max(members, key=lambda run: run.requested)
        if not (report := _experiment(latest).get("report")):
            others += members
        elif _is_one_table(report):
            yield experiment, _fitted(table_spec(report, "experiment.report"), members), members
        else:
            for name, node in report.items():
                spec = _fitted(table_spec(node, f"experiment.report.{name}"), members)
                yield f"{experiment}-{name}" if len(experiments) > 1 else str(name), spec, members
    if others:
        yield None, None, others


def _fitted(spec: TableSpec, runs: Sequence[Run]) -> TableSpec:
    """An audit's tables have a place for the repair, which says nothing if no run has one."""
    if any(label_of(run, "repair") not in ("none", ABSENT) for run in runs):
        return spec
    axes = {"rows": spec.rows, "cols": spec.cols}
    kept = {axis: [key for key in keys if key != "repair"] for axis, keys in axes.items() if keys}
    return spec.model_copy(update=kept)


def _experiment(run: Run) -> dict[str, Any]:
    return run.config.get("experiment") or {}


def _is_one_table(report: Any) -> bool:
    if not isinstance(report, dict) or not all(isinstance(v, dict) for v in report.values()):
        return True
    return report.keys() <= TableSpec.model_fields.keys()
