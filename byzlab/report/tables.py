"""A table's cells, with the worst case over attacks and the best method in each condition."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

from byzlab.errors import InputError
from byzlab.report import captions
from byzlab.report.cells import BETTER, INCOMPLETE, MARK_MEANINGS, NO_RESULT, UNLIKE, WORSE, Cell
from byzlab.report.contests import Contests
from byzlab.report.formats import Entry, TableText, csv_text, latex, markdown, plain_text
from byzlab.report.grouping import (
    Labels,
    choose_layout,
    methods_among,
    relabel,
    split,
    unshown_differences,
    version_differences,
)
from byzlab.report.keys import (
    ABSENT,
    Where,
    check_keys,
    describe,
    fixed_values,
    group_of,
    label_of,
    sort_key,
)
from byzlab.report.loading import Source, gather
from byzlab.report.metrics import Metric
from byzlab.report.names import Names
from byzlab.report.reading import Run
from byzlab.report.spec import Bold, TableSpec, WorstCase, table_spec
from byzlab.report.statistics import ALPHA, half_interval

if TYPE_CHECKING:
    import pandas as pd

WORST = "worst case"
RANK = "mean rank"
SEVERAL_METRICS = "Results"  # such a table's title, unless a label replaces it


def table(
    source: Source,
    rows: str | Sequence[str] | None = None,
    cols: str | Sequence[str] | None = None,
    metric: str | Sequence[str] | None = None,
    *,
    where: Where | None = None,
    worst_case: WorstCase = "show",
    labels: Mapping[str, str] | None = None,
    interval: bool = False,
    against: str | None = None,
    alpha: float = ALPHA,
    bold: Bold = "test",
    ranks: bool = False,
) -> "Table":
    """The table that `byzlab report` prints, from a folder or a frame that `byzlab.load` gave."""
    asked: dict[str, Any] = {"rows": rows, "cols": cols, "worst_case": worst_case}
    asked |= {"interval": interval, "against": against, "alpha": alpha, "ranks": ranks}
    asked |= {"bold": bold}
    asked |= {} if metric is None else {"metric": metric}
    spec = table_spec(asked | {"where": where or {}, "labels": labels or {}})
    return checked_table(gather(source, where), spec)


def checked_table(runs: Sequence[Run], spec: TableSpec) -> "Table":
    """Build a table from the user's keys and metrics, refusing any that no run has."""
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
    setup: dict[str, str]  # what all its runs share, for the caption
    reference: dict[str, str]  # the method that the others were tested against, by key
    unlike: list[str]  # what else sets the cells with that mark apart

    def __repr__(self) -> str:
        return plain_text(self.sheet(paper=False))

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def to_markdown(self) -> str:
        return markdown(self.sheet(paper=False))

    def to_latex(self, label: str = "results") -> str:
        return latex(self.sheet(paper=True), label)

    def to_csv(self) -> str:
        return csv_text(list(self.records()))

    def to_frame(self) -> "pd.DataFrame":
        """One row per cell, at full precision."""
        import pandas as pd

        return pd.DataFrame(self.records())

    def of_metric(self, metric: Metric) -> "Table":
        """The part that one figure can show, which has no ranks."""
        kept = [
            at for at, c in self.cells.items() if c.metric == metric and RANK not in at[0] + at[1]
        ]

        def side(keys: Sequence[str], labels: Sequence[str]) -> Labels:
            return tuple(label for key, label in zip(keys, labels, strict=True) if key != "metric")

        cells = {
            (side(self.row_keys, r), side(self.col_keys, c)): self.cells[r, c] for r, c in kept
        }
        return replace(
            self,
            metrics=[metric],
            row_keys=list(side(self.row_keys, self.row_keys)),
            col_keys=list(side(self.col_keys, self.col_keys)),
            rows=list(dict.fromkeys(row for row, _ in cells)),
            cols=list(dict.fromkeys(col for _, col in cells)),
            cells=cells,
        )

    @property
    def title(self) -> str:
        several = self.spec.labels.get(SEVERAL_METRICS, SEVERAL_METRICS)
        return self.metrics[0].title if len(self.metrics) == 1 else several

    def sheet(self, *, paper: bool) -> TableText:
        titles = {metric.name: metric.title for metric in self.metrics}
        worst = {name: name.capitalize() if paper else name for name in (WORST, RANK)}
        names = Names(titles | worst | self.spec.labels, paper=paper)
        counts = Counter(len(cell.values) for cell in self.cells.values() if cell.values)
        seeds = counts.most_common(1)[0][0] if counts else 0
        caption = self.title + (" under the worst attack" if self.spec.worst_case == "only" else "")
        if shared := fixed_values(self.spec.where):
            spelt = names.phrase(list(shared), list(shared.values()))
            caption += f", {spelt if paper else describe(shared)}"
        if seeds:
            caption += f": {captions.seeds_phrase(seeds, len(counts) > 1, self.spec)}"
        has_oracle = any("oracle" in labels for labels in self.rows + self.cols)
        sentences = [
            f"{caption}.",
            captions.setup_sentence(self.setup, names),
            captions.bold_sentence(self.cells.values(), has_oracle, self.spec),
        ]
        if self.reference:
            method = names.phrase(list(self.reference), list(self.reference.values()))
            sentences.append(
                f"{BETTER} and {WORSE}: better and worse than {method} "
                f"({captions.describe_test(self.spec.alpha)})."
            )
        if any(cell.rank for cell in self.cells.values()):
            sentences.append(
                "Ranks, from 1 for the best, are over the attacks that all methods met."
            )
        caption = " ".join(filter(None, sentences))
        marks = "".join(cell.marks for cell in self.cells.values())
        meanings = MARK_MEANINGS | {UNLIKE: "; ".join(self.unlike)}
        heads = [list(map(names.heading, self.col_keys, col)) for col in self._telling_cols()]
        if self.spec.worst_case == "only" and "attack" in self.col_keys and len(self.col_keys) > 1:
            for head in heads if not self.spec.ranks else ():
                del head[self.col_keys.index("attack")]  # The caption says it once.
        return TableText(
            caption,
            corner=[names.key(key) for key in self.row_keys],
            heads=[head or [self.title] for head in heads],
            stubs=[list(map(names.option, self.row_keys, row)) for row in self.rows],
            entries=[
                [self._entry(self.cells[row, col], seeds, names) for col in self.cols]
                for row in self.rows
            ],
            legend=[f"{mark} {text}" for mark, text in meanings.items() if mark in marks],
            notes=self.notes,
        )

    def _telling_cols(self) -> list[Labels]:
        """Column labels, with an attack's parameters only where they vary or were requested."""
        if self.spec.cols is not None or "attack" not in self.col_keys:
            return self.cols
        at = self.col_keys.index("attack")

        def is_silent(col: Labels, depth: int) -> bool:
            values = {other[depth] for other in self.cols if other[at] == col[at]}
            return self.col_keys[depth].startswith("attack.") and len(values) == 1

        return [
            tuple(ABSENT if is_silent(col, depth) else label for depth, label in enumerate(col))
            for col in self.cols
        ]

    def _entry(self, cell: Cell, usual_seeds: int, names: Names) -> Entry:
        if cell.rank is not None:
            return Entry(f"{cell.rank:.2f}")
        remarks = [f"n={len(cell.values)}"] if len(cell.values) not in (0, usual_seeds) else []
        if cell.attack is not None and self.spec.worst_case == "only":
            remarks.append(names.option("attack", cell.attack))
        if cell.mean is None:
            text = ABSENT if cell.status == "illegal" else cell.status
            return Entry(text, marks=cell.marks, remark=", ".join(remarks))
        width = (
            half_interval(cell.values, self.spec.alpha) if self.spec.interval else cell.deviation
        )
        spread = "" if width is None else cell.metric.format(width, cell.mean)
        mean = cell.metric.format(cell.mean)
        return Entry(mean, spread, cell.marks + cell.arrow, ", ".join(remarks), cell.best)

    def records(self) -> Iterator[dict[str, Any]]:
        for row, col in product(self.rows, self.cols):
            cell = self.cells[row, col]
            yield {
                **dict(zip(self.row_keys + self.col_keys, row + col, strict=True)),
                "metric": cell.metric.name,
                "mean": cell.mean if cell.rank is None else cell.rank,
                "deviation": cell.deviation,
                "seeds": len(cell.values),
                "status": "incomplete" if INCOMPLETE in cell.marks else cell.status,
                "diverged": cell.diverged,
                "failed": cell.failed,
                "unreached": cell.unreached,
                "best": cell.best,
                "unlike": cell.unlike,
                "worst_attack": cell.attack,
                "caveats": " ".join(sorted(caveat.field for caveat in cell.caveats)),
                "interval": half_interval(cell.values, self.spec.alpha),
                **{
                    name: getattr(cell.test, name, None)
                    for name in ("difference", "p_value", "p_holm")
                    if self.reference
                },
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
            place = relabel(keys, labels, {"metric": name})
            cells[place] = Cell.measure(metric, members)
    order = {**spec.where, "metric": spec.metric}
    rows = sorted({at[:cut] for at in cells}, key=lambda at: sort_key(row_keys, at, order))
    cols = sorted({at[cut:] for at in cells}, key=lambda at: sort_key(col_keys, at, order))
    for row, col in product(rows, cols):
        name = dict(zip(keys, row + col, strict=True)).get("metric", spec.metric[0])
        cells.setdefault(row + col, Cell(metrics[name]))

    contests = Contests(keys, methods_among(row_keys, col_keys), spec.alpha)
    in_order = {row + col: cells[row + col] for row, col in product(rows, cols)}
    undeclared = [metric.how_to_declare() for metric in metrics.values() if not metric.sign]
    has_order = len(undeclared) < len(metrics)
    has_values = any(cell.values for cell in cells.values())
    if not has_order and has_values and (spec.ranks or spec.worst_case == "only"):
        raise InputError(undeclared[0])
    ranks = _ranks(contests, in_order) if spec.ranks else {}
    if spec.worst_case != "hide" and has_order and "attack" in col_keys:
        cols, over = _with_worst_cases(col_keys, cols, spec.worst_case)
        for row, (col, attacks) in product(rows, over.items()):
            cells[row + col] = _worst(keys, {row + each: cells[row + each] for each in attacks})
    elif spec.worst_case != "hide" and has_order and "attack" in row_keys:
        rows, over = _with_worst_cases(row_keys, rows, spec.worst_case)
        for col, (row, attacks) in product(cols, over.items()):
            cells[row + col] = _worst(keys, {each + col: cells[each + col] for each in attacks})
    elif spec.worst_case == "only" and has_order:
        raise InputError("a worst case needs attack among the rows or columns")

    shown = {row + col: cells[row + col] for row, col in product(rows, cols)}
    contests.mark_best(shown, is_tested=spec.bold == "test")
    versions = {
        f"cells come from different versions of {n}": r for n, r in version_differences(runs)
    }
    unlike = _mark_unlike(contests, shown, versions)
    notes = [note for note in unshown_differences(runs, keys) if note not in unlike]
    notes += [f"{note}: run the sweep again" for note in versions]
    notes += [f"{text}, for bold and a worst case" for text in undeclared]
    reference = contests.test_against(shown, spec.against) if spec.against else ()
    shown |= ranks
    rows += [row for row in dict.fromkeys(at[:cut] for at in ranks) if RANK in row]
    cols += [col for col in dict.fromkeys(at[cut:] for at in ranks) if RANK in col]
    return Table(
        spec,
        list(metrics.values()),
        row_keys,
        col_keys,
        rows,
        cols,
        {(row, col): shown[row + col] for row, col in product(rows, cols)},
        notes,
        captions.shared_setup(runs),
        dict(zip(contests.methods, reference, strict=False)),
        unlike,
    )


def _mark_unlike(
    contests: Contests, cells: dict[Labels, Cell], versions: Mapping[str, Sequence[Run]]
) -> list[str]:
    """Mark the cells that are ranked though they differ in more than their method, and say how."""
    mixed = {run for runs in versions.values() for run in runs}
    marked, reasons = {at for at, cell in cells.items() if mixed & {*cell.members}}, list(versions)
    for places in contests.each(cells):
        rivals = [cells[at] for at in places if cells[at].values]
        runs = [run for cell in rivals for run in cell.members]
        if "attack" in contests.methods:  # Without an attack there are no attackers to count.
            runs = [run for run in runs if label_of(run, "attack") != "none"]
        found = unshown_differences(runs, contests.keys)
        seeds = {frozenset(cell.seeds) for cell in rivals}
        if any(not (one <= other or other <= one) for one, other in combinations(seeds, 2)):
            found.append("cells have different seeds")
        marked.update(places if found else ())
        reasons += found
    cells |= {at: replace(cells[at], unlike=True) for at in marked}
    return list(dict.fromkeys(reasons))


def _ranks(contests: Contests, cells: dict[Labels, Cell]) -> dict[Labels, Cell]:
    if "attack" not in contests.keys or "attack" in contests.methods:
        raise InputError(
            "mean ranks need methods along one side, and attack among the rows or columns"
        )
    sets = _over_attacks(contests.keys, list(cells), RANK)
    ranks = contests.mean_ranks(cells, sets)
    return {at: Cell(cells[sets[at][0]].metric, runs=1, rank=ranks.get(at)) for at in sets}


def _over_attacks(
    keys: Sequence[str], places: Sequence[Labels], name: str
) -> dict[Labels, list[Labels]]:
    """The places that differ only in their attack, under a place whose attack is `name`."""
    blank = dict.fromkeys(filter(_is_of_attack, keys), ABSENT)
    sets = defaultdict(list)
    for labels in places:
        sets[relabel(keys, labels, blank | {"attack": name})].append(labels)
    return sets


def _is_of_attack(key: str) -> bool:
    return group_of(key) == "attack" or key == "scenario"


def _with_worst_cases(
    keys: Sequence[str], axis: Sequence[Labels], mode: WorstCase
) -> tuple[list[Labels], dict[Labels, list[Labels]]]:
    """The axis with a worst case after each set of attacks, and the set that each covers."""
    sets = _over_attacks(keys, axis, WORST)
    if mode == "only":
        return list(sets), sets
    over = {worst: attacks for worst, attacks in sets.items() if len(attacks) > 1}
    if not all(map(_is_of_attack, keys[keys.index("attack") :])):
        return [*axis, *over], over  # The sets are interleaved, so their worst cases go last.
    extended = []
    for worst, attacks in sets.items():
        extended += [*attacks, worst] if worst in over else attacks
    return extended, over


def _worst(keys: Sequence[str], cells: Mapping[Labels, Cell]) -> Cell:
    unknown = [cell for cell in cells.values() if cell.status in NO_RESULT - {"illegal"}]
    known = {at: c for at, c in cells.items() if c.status not in {*NO_RESULT, "n/a"}}
    known = {at: cell for at, cell in cells.items() if cell.is_void} or known
    if not (metric := next(iter(cells.values())).metric).sign:
        return Cell(metric, runs=1)
    if not known:
        return max(cells.values(), key=lambda cell: cell.runs)
    place = min(known, key=lambda at: known[at].merit)
    return replace(known[place], attack=place[keys.index("attack")], incomplete=bool(unknown))
