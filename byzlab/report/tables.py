"""A table's cells, with the worst case over attacks and the best of each contest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

from byzlab.errors import InputError
from byzlab.report.cells import INCOMPLETE, MARK_MEANINGS, Cell
from byzlab.report.formats import Entry, Sheet, csv_text, latex, markdown, plain_text
from byzlab.report.grouping import (
    Labels,
    choose_layout,
    methods_among,
    split,
    unshown_differences,
)
from byzlab.report.keys import ABSENT, Where, check_keys, describe, fixed_values, group_of, sort_key
from byzlab.report.loading import Source, gather
from byzlab.report.metrics import Metric
from byzlab.report.names import Names
from byzlab.report.reading import Run
from byzlab.report.spec import TableSpec, WorstCase, table_spec

if TYPE_CHECKING:
    import pandas as pd

WORST = "worst case"
_ORACLE = (("aggregator", "oracle"), ("aggregator.name", "oracle"))


def table(
    source: Source,
    rows: str | Sequence[str] | None = None,
    cols: str | Sequence[str] | None = None,
    metric: str | Sequence[str] | None = None,
    *,
    where: Where | None = None,
    worst_case: WorstCase = "show",
    labels: Mapping[str, str] | None = None,
) -> "Table":
    """The table that `byzlab-report` prints, from a folder or a frame that `byzlab.load` gave."""
    asked = {"rows": rows, "cols": cols, "worst_case": worst_case}
    asked |= {} if metric is None else {"metric": metric}
    spec = table_spec(asked | {"where": where or {}, "labels": labels or {}})
    return checked_table(gather(source, where), spec)


def checked_table(runs: Sequence[Run], spec: TableSpec) -> "Table":
    """For keys and metrics that the user has just typed: one that no run has is an error."""
    check_keys(runs, (key for key in (spec.rows or []) + (spec.cols or []) if key != "metric"))
    built = build_table(runs, spec)
    for metric in built.metrics:
        statuses = {cell.status for cell in built.cells.values() if cell.metric == metric}
        if "n/a" in statuses and not statuses & {"ok", "not reached"}:
            raise metric.why_undefined(runs)
    return built


@dataclass(frozen=True, repr=False)
class Table:
    """Print it, or call `to_markdown`, `to_latex`, `to_csv` or `to_frame`."""

    spec: TableSpec
    metrics: list[Metric]
    row_keys: list[str]
    col_keys: list[str]
    rows: list[Labels]
    cols: list[Labels]
    cells: dict[tuple[Labels, Labels], Cell]
    notes: list[str]

    def __repr__(self) -> str:
        return plain_text(self.sheet(paper=False))

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def to_markdown(self) -> str:
        return markdown(self.sheet(paper=False))

    def to_latex(self, label: str = "results") -> str:
        return latex(self.sheet(paper=True), label)

    def to_csv(self) -> str:
        return csv_text(list(self._records()))

    def to_frame(self) -> "pd.DataFrame":
        """One row per cell, at full precision."""
        import pandas as pd

        return pd.DataFrame(self._records())

    @property
    def title(self) -> str:
        return self.metrics[0].title if len(self.metrics) == 1 else "Results"

    def sheet(self, *, paper: bool) -> Sheet:
        titles = {metric.name: metric.title for metric in self.metrics}
        worst = {WORST: WORST.capitalize() if paper else WORST}
        names = Names(titles | worst | self.spec.labels, paper=paper)
        counts = Counter(len(cell.values) for cell in self.cells.values() if cell.values)
        seeds = counts.most_common(1)[0][0] if counts else 0
        caption = self.title + (" under the worst attack" if self.spec.worst_case == "only" else "")
        if shared := fixed_values(self.spec.where):
            spelt = names.phrase(list(shared), list(shared.values()))
            caption += f", {spelt if paper else describe(shared)}"
        if seeds:
            caption += (
                f": mean ± standard deviation over {seeds} seeds" if seeds > 1 else ": 1 seed"
            )
            caption += ", or over n where shown" if len(counts) > 1 else ""
        caption += "."
        if any(cell.best for cell in self.cells.values()):
            has_oracle = any("oracle" in labels for labels in self.rows + self.cols)
            caption += f" The best{', the oracle aside,' if has_oracle else ''} is in bold."
        marks = "".join(cell.marks for cell in self.cells.values())
        heads = [list(map(names.heading, self.col_keys, col)) for col in self.cols]
        if self.spec.worst_case == "only" and "attack" in self.col_keys and len(self.col_keys) > 1:
            for head in heads:
                del head[self.col_keys.index("attack")]  # The caption says it once.
        return Sheet(
            caption,
            corner=[names.key(key) for key in self.row_keys],
            heads=[head or [self.title] for head in heads],
            stubs=[list(map(names.option, self.row_keys, row)) for row in self.rows],
            entries=[
                [self._entry(self.cells[row, col], seeds, names) for col in self.cols]
                for row in self.rows
            ],
            legend=[f"{mark} {text}" for mark, text in MARK_MEANINGS.items() if mark in marks],
            notes=self.notes,
        )

    def _entry(self, cell: Cell, usual_seeds: int, names: Names) -> Entry:
        remarks = [f"n={len(cell.values)}"] if len(cell.values) not in (0, usual_seeds) else []
        if cell.attack is not None and self.spec.worst_case == "only":
            remarks.append(names.option("attack", cell.attack))
        if cell.mean is None:
            return Entry(cell.status, remark=", ".join(remarks))
        spread = "" if cell.deviation is None else cell.metric.format(cell.deviation, cell.mean)
        mean = cell.metric.format(cell.mean)
        return Entry(mean, spread, cell.marks, ", ".join(remarks), cell.best)

    def _records(self) -> Iterator[dict[str, Any]]:
        for row, col in product(self.rows, self.cols):
            cell = self.cells[row, col]
            yield {
                **dict(zip(self.row_keys + self.col_keys, row + col, strict=True)),
                "metric": cell.metric.name,
                "mean": cell.mean,
                "deviation": cell.deviation,
                "seeds": len(cell.values),
                "status": "incomplete" if INCOMPLETE in cell.marks else cell.status,
                "diverged": cell.diverged,
                "failed": cell.failed,
                "unreached": cell.unreached,
                "best": cell.best,
                "worst_attack": cell.attack,
                "caveats": " ".join(sorted(caveat.field for caveat in cell.caveats)),
            }


def build_table(runs: Sequence[Run], spec: TableSpec) -> Table:
    """`runs` have already passed the spec's filter."""
    spec = spec.with_metric(runs)
    metrics = {name: Metric.of(name, runs, spec.labels) for name in spec.metric}
    given = (spec.rows or []) + (spec.cols or [])
    if repeated := [key for key, count in Counter(given).items() if count > 1]:
        raise InputError(f"{repeated[0]} is given twice among the rows and columns")
    row_keys, col_keys = choose_layout(runs, spec.rows, spec.cols)
    if len(metrics) > 1 and "metric" not in given:
        col_keys.append("metric")
    keys, cut = row_keys + col_keys, len(row_keys)

    cells: dict[Labels, Cell] = {}
    for labels, members in split(runs, keys).items():
        for name, metric in metrics.items():
            place = _relabel(keys, labels, {"metric": name})
            cells[place] = Cell.measure(metric, members)
    order = {**spec.where, "metric": spec.metric}
    rows = sorted({at[:cut] for at in cells}, key=lambda at: sort_key(row_keys, at, order))
    cols = sorted({at[cut:] for at in cells}, key=lambda at: sort_key(col_keys, at, order))
    for row, col in product(rows, cols):
        name = dict(zip(keys, row + col, strict=True)).get("metric", spec.metric[0])
        cells.setdefault(row + col, Cell(metrics[name]))

    if spec.worst_case != "hide" and "attack" in col_keys:
        cols, over = _with_worst_cases(col_keys, cols, spec.worst_case)
        for row, (col, attacks) in product(rows, over.items()):
            cells[row + col] = _worst(keys, {row + each: cells[row + each] for each in attacks})
    elif spec.worst_case != "hide" and "attack" in row_keys:
        rows, over = _with_worst_cases(row_keys, rows, spec.worst_case)
        for col, (row, attacks) in product(cols, over.items()):
            cells[row + col] = _worst(keys, {each + col: cells[each + col] for each in attacks})
    elif spec.worst_case == "only":
        raise InputError("a worst case needs attack among the rows or columns")

    shown = {row + col: cells[row + col] for row, col in product(rows, cols)}
    _mark_best(shown, keys, methods_among(row_keys, col_keys))
    notes = unshown_differences(runs, keys)
    by_place = {(at[:cut], at[cut:]): cell for at, cell in shown.items()}
    return Table(spec, list(metrics.values()), row_keys, col_keys, rows, cols, by_place, notes)


def _relabel(keys: Sequence[str], labels: Labels, changes: Mapping[str, str]) -> Labels:
    return tuple(changes.get(key, label) for key, label in zip(keys, labels, strict=True))


def _with_worst_cases(
    keys: Sequence[str], axis: Sequence[Labels], mode: WorstCase
) -> tuple[list[Labels], dict[Labels, list[Labels]]]:
    """The axis with a worst case after each set of attacks, and the set that each covers."""
    blank = {key: ABSENT for key in keys if group_of(key) == "attack" or key == "scenario"}
    sets = defaultdict(list)
    for labels in axis:
        sets[_relabel(keys, labels, blank | {"attack": WORST})].append(labels)
    if mode == "only":
        return list(sets), sets
    over = {worst: attacks for worst, attacks in sets.items() if len(attacks) > 1}
    if any(key not in blank for key in keys[keys.index("attack") :]):
        return [*axis, *over], over  # The sets are interleaved, so their worst cases go last.
    extended = []
    for worst, attacks in sets.items():
        extended += [*attacks, worst] if worst in over else attacks
    return extended, over


def _worst(keys: Sequence[str], cells: Mapping[Labels, Cell]) -> Cell:
    unknown = [cell for cell in cells.values() if cell.status in ("missing", "failed")]
    known = {at: c for at, c in cells.items() if c.status not in ("missing", "failed", "n/a")}
    if not known:
        return max(cells.values(), key=lambda cell: cell.runs)
    place = min(known, key=lambda at: known[at].merit)
    return replace(known[place], attack=place[keys.index("attack")], incomplete=bool(unknown))


def _mark_best(cells: dict[Labels, Cell], keys: Sequence[str], methods: Sequence[str]) -> None:
    """Methods compete under equal conditions, and all that print the best number win."""
    contests = defaultdict(list)
    for place, cell in cells.items():
        is_oracle = any(pair in _ORACLE for pair in zip(keys, place, strict=True))
        if cell.values and not cell.incomplete and not is_oracle:
            contests[_relabel(keys, place, dict.fromkeys(methods, ""))].append(place)
    for places in contests.values():
        if len(places) < 2:
            continue
        best = max(cells[place].shown_merit for place in places)
        for place in places:
            cells[place] = replace(cells[place], best=cells[place].shown_merit == best)
