"""A table's cells, with the worst case over attacks and the best method in each condition."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

from byzlab.errors import InputError
from byzlab.report import captions
from byzlab.report.cases import NamedCases
from byzlab.report.cells import BETTER, INCOMPLETE, MARK_MEANINGS, UNLIKE, WORSE, Cell
from byzlab.report.contests import Contests
from byzlab.report.formats import Entry, TableText, csv_text, latex, markdown, plain_text
from byzlab.report.grouping import (
    choose_layout,
    methods_among,
    relabel,
    split,
    unshown_differences,
    version_differences,
)
from byzlab.report.headings import Headings
from byzlab.report.keys import (
    ABSENT,
    Labels,
    Where,
    check_keys,
    describe,
    fixed_values,
    label_of,
)
from byzlab.report.loading import Source, gather
from byzlab.report.metrics import Metric
from byzlab.report.names import Names
from byzlab.report.reading import Run
from byzlab.report.spec import Bold, TableSpec, WorstCase, table_spec
from byzlab.report.statistics import ALPHA, half_interval
from byzlab.report.worst_cases import (
    WORST,
    attack_name,
    over_attacks,
    with_worst_cases,
    worst_among,
)

if TYPE_CHECKING:
    import pandas as pd

RANK = "mean rank"
_LONGEST_REASONS = 200  # characters, in a caption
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
    cases: NamedCases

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
            at for at, c in self.cells.items() if c.metric == metric and self.attack_at(*at) != RANK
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

    def attack_at(self, row: Labels, col: Labels) -> str | None:
        """An attack's option, `WORST` or `RANK`."""
        return dict(zip(self.row_keys + self.col_keys, row + col, strict=True)).get("attack")

    def headings(self, keys: Sequence[str], places: Sequence[Labels], *, paper: bool) -> Headings:
        asked = (self.spec.rows or []) + (self.spec.cols or [])
        return Headings(keys, places, self.cases, asked, self._names(paper))

    def _names(self, paper: bool) -> Names:
        titles = {metric.name: metric.title for metric in self.metrics}
        worst = {name: name.capitalize() if paper else name for name in (WORST, RANK)}
        return Names(titles | worst | self.spec.labels, paper=paper)

    def sheet(self, *, paper: bool) -> TableText:
        names = self._names(paper)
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
            method = self._reference_phrase(paper)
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
        meanings = {mark: text for mark, text in meanings.items() if mark in marks}
        dash, reasons = self.why_illegal()
        meanings |= {ABSENT: dash} if dash else {}
        down = self.headings(self.row_keys, self.rows, paper=paper)
        across = self.headings(self.col_keys, self.cols, paper=paper)
        is_said = self.spec.worst_case == "only" and not self.spec.ranks  # by the caption
        heads = across.heads("attack" if is_said and len(across.corner()) > 1 else None)
        return TableText(
            caption,
            corner=down.corner(),
            heads=[head or [self.title] for head in heads],
            stubs=down.stubs(),
            entries=[
                [self._entry(self.cells[row, col], seeds, names) for col in self.cols]
                for row in self.rows
            ],
            legend=[f"{mark} {text}" for mark, text in meanings.items()],
            notes=self.notes + reasons,
        )

    def why_illegal(self) -> tuple[str | None, list[str]]:
        """What a dash means, and as notes the reasons that a caption has no room for."""
        illegal = (cell for cell in self.cells.values() if cell.status == "illegal")
        reasons = list(dict.fromkeys(r.rstrip(".") for cell in illegal for r in cell.reasons))
        meaning = "the method does not apply"
        if len(text := "; ".join(reasons)) <= _LONGEST_REASONS:
            return f"{meaning}: {text}" if reasons else None, []
        return meaning, [f"{meaning}: {reason}" for reason in reasons]

    def _reference_phrase(self, paper: bool) -> str:
        keys, methods = list(self.reference), self.rows
        side = self.row_keys
        if keys[0] not in side:
            side, methods = self.col_keys, self.cols
        places = [tuple(method[side.index(key)] for key in keys) for method in methods]
        phrases = self.headings(keys, places, paper=paper).phrases()
        return phrases[places.index(tuple(self.reference.values()))]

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
                "illegal": cell.illegal,
                "reason": "; ".join(cell.reasons),
            }


def build_table(runs: Sequence[Run], spec: TableSpec) -> Table:
    """`runs` have already passed the spec's filter."""
    spec = spec.with_metric(runs)
    metrics = {name: Metric.of(name, runs, spec.labels) for name in spec.metric}
    given = (spec.rows or []) + (spec.cols or [])
    if repeated := [key for key, count in Counter(given).items() if count > 1]:
        raise InputError(f"{repeated[0]} is given twice among the rows and columns")
    cases = NamedCases(runs)
    row_keys, col_keys = choose_layout(runs, spec.rows, spec.cols, cases)
    if len(metrics) > 1 and "metric" not in given:
        col_keys.append("metric")
    keys, cut = row_keys + col_keys, len(row_keys)

    cells: dict[Labels, Cell] = {}
    for labels, members in split(runs, keys).items():
        for name, metric in metrics.items():
            place = relabel(keys, labels, {"metric": name})
            cells[place] = Cell.measure(metric, members)
    order = {**spec.where, "metric": spec.metric}
    rows = cases.ordered(row_keys, {at[:cut] for at in cells}, order)
    cols = cases.ordered(col_keys, {at[cut:] for at in cells}, order)
    for row, col in product(rows, cols):
        name = dict(zip(keys, row + col, strict=True)).get("metric", spec.metric[0])
        cells.setdefault(row + col, Cell(metrics[name]))

    contests = Contests(keys, methods_among(row_keys, col_keys, cases), spec.alpha)
    of_attack = [key for key in keys if cases.group_of(key) == "attack" or key == "scenario"]
    in_order = {row + col: cells[row + col] for row, col in product(rows, cols)}
    undeclared = [metric.how_to_declare() for metric in metrics.values() if not metric.sign]
    has_order = len(undeclared) < len(metrics)
    has_values = any(cell.values for cell in cells.values())
    if not has_order and has_values and (spec.ranks or spec.worst_case == "only"):
        raise InputError(undeclared[0])
    ranks = _ranks(contests, in_order, of_attack) if spec.ranks else {}

    def worst_of(places: Sequence[Labels]) -> Cell:
        return worst_among([(attack_name(keys, at, of_attack), cells[at]) for at in places])

    if spec.worst_case != "hide" and has_order and "attack" in col_keys:
        cols, over = with_worst_cases(col_keys, cols, of_attack, spec.worst_case)
        for row, (col, attacks) in product(rows, over.items()):
            cells[row + col] = worst_of([row + each for each in attacks])
    elif spec.worst_case != "hide" and has_order and "attack" in row_keys:
        rows, over = with_worst_cases(row_keys, rows, of_attack, spec.worst_case)
        for col, (row, attacks) in product(cols, over.items()):
            cells[row + col] = worst_of([each + col for each in attacks])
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
    rows += [row for row in dict.fromkeys(at[:cut] for at in ranks) if row not in rows]
    cols += [col for col in dict.fromkeys(at[cut:] for at in ranks) if col not in cols]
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
        cases,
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


def _ranks(
    contests: Contests, cells: dict[Labels, Cell], of_attack: Sequence[str]
) -> dict[Labels, Cell]:
    if "attack" not in contests.keys or "attack" in contests.methods:
        raise InputError(
            "mean ranks need methods along one side, and attack among the rows or columns"
        )
    sets = over_attacks(contests.keys, list(cells), of_attack, RANK)
    ranks = contests.mean_ranks(cells, sets)
    return {at: Cell(cells[sets[at][0]].metric, runs=1, rank=ranks.get(at)) for at in sets}
