"""A report's tables, printed and saved with their figures."""

import logging
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from rich.console import Console

from byzlab.errors import InputError
from byzlab.report.certificates import CERTIFIED
from byzlab.report.exports import client_records
from byzlab.report.formats import csv_text, latex, markdown, show
from byzlab.report.graph import is_gossip
from byzlab.report.grouping import differing
from byzlab.report.keys import Where, describe, label_of
from byzlab.report.reading import OUTPUT_MARKER, Run
from byzlab.report.references import HEADING, bibliography
from byzlab.report.sections import Section, file_name
from byzlab.report.tables import Table
from byzlab.report.versions import group_by

logger = logging.getLogger(__name__)

TABLE_FIGURES = ("curves", "heatmap", "attacker_share", "lifespan", "certificate")
_SAME_FOR_ALL_METRICS = ("lifespan", "certificate")
_OF_A_SERVER = ("verdicts", "norms", "selection_counts", "class_mix", "confusion")
_OF_A_GRAPH = ("graph", "class_mix", "confusion")
RUN_FIGURES = (*_OF_A_SERVER, "graph")
_MOST_RUNS_DRAWN = 20
_FAILURES_SHOWN = 5


def show_tables(section: Section, console: Console) -> None:
    if section.table is None:
        logger.warning("%s: no run has %s", section.name, describe(section.spec.where))
    for part in [part for part in (section.table, section.comparison) if part is not None]:
        show(part.sheet(paper=False), console)
        console.print()


class ReportWriter:
    def __init__(self, folder: Path, console: Console) -> None:
        self._folder, self._console = folder, console
        self._written: list[Path] = []
        self._undrawn: list[str] = []

    def tables(self, section: Section) -> None:
        show_tables(section, self._console)
        if (table := section.table) is not None:
            self._save(f"{section.name}.md", table.to_markdown())
            self._save(f"{section.name}.csv", table.to_csv())
            self._save(f"{section.name}.tex", table.to_latex(section.name))
        if (comparison := section.comparison) is not None:
            name = f"{section.name}-published"
            self._save(f"{name}.md", markdown(comparison.sheet(paper=False)))
            self._save(f"{name}.csv", comparison.to_csv())
            self._save(f"{name}.tex", latex(comparison.sheet(paper=True), name))

    def references(self, sections: Sequence[Section]) -> None:
        path = self._folder / "references.bib"
        if path.exists() and not path.read_bytes().startswith(HEADING.encode()):
            logger.warning("%s is not a report's, so it was left as it is", path)
            return
        text, uncited = bibliography(run for section in sections for run in section.runs)
        self._save(path.name, text)
        if uncited:
            self._say(f"{path.name} has no entry for {', '.join(uncited)}")

    def failures(self, runs: Sequence[Run]) -> None:
        """Why cells failed: one line for each reason, with the first run that gave it."""
        keys = [*differing(runs), "seed"]
        reasons = group_by((r for r in runs if r.failed), lambda run: run.summary.get("error"))
        for reason, failed in list(reasons.items())[:_FAILURES_SHOWN]:
            first: Where = {key: label_of(failed[0], key) for key in keys}
            more = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
            self._say(f"{failed[0].ending}: {describe(first)}{more}: {reason}")
        if len(reasons) > _FAILURES_SHOWN:
            self._say("others too: the CSV gives each cell's `reason`")

    def table_figures(
        self, section: Section, kinds: Sequence[str] | None, baselines: Sequence[Run]
    ) -> None:
        """Draw a table's figures: those in `kinds`, or if None, those that suit the table."""
        if (table := section.table) is None:
            return
        if kinds and table.metrics[0].field.startswith(CERTIFIED):  # It has no rounds to draw.
            kinds = [kind for kind in kinds if kind == "certificate"]
        for kind, metric in product(
            _suited_figures(table) if kinds is None else kinds, table.metrics
        ):
            from byzlab.report.figures.pages import save, table_figure

            if (is_shared := kind in _SAME_FOR_ALL_METRICS) and metric != table.metrics[0]:
                continue
            of_metric = f"-{metric.name}" * (len(table.metrics) > 1 and not is_shared)
            name = file_name(f"{section.name}{of_metric}" + f"-{kind}" * (kind != section.name))
            try:
                figure = table_figure(kind, table.of_metric(metric), section.runs, baselines)
            except InputError as error:
                self._undrawn.append(f"no {name}: {error}")
            else:
                self._written += save(figure, self._ready(), name)

    def run_figures(self, runs: Sequence[Run], kinds: Sequence[str] | None) -> None:
        """Draw per-run figures: those in `kinds`, or if None, all that a single run allows."""
        runs = [run for run in runs if not run.failed]
        if kinds is None and len(runs) != 1:
            return
        if kinds and not 0 < len(runs) <= _MOST_RUNS_DRAWN:
            raise InputError(
                f"{kinds[0]} is drawn for each run, and {len(runs)} are selected: give one run's "
                f"folder, or choose from 1 to {_MOST_RUNS_DRAWN} with --where"
            )
        keys = [*differing(runs), "seed"] if len(runs) > 1 else []
        suited = _OF_A_GRAPH if any(map(is_gossip, runs)) else _OF_A_SERVER
        for kind in suited if kinds is None else kinds:
            from byzlab.report.figures.pages import run_figure, save

            for run in runs:
                name = "-".join([kind, *(f"{key}={label_of(run, key)}" for key in keys)])
                try:
                    self._written += save(run_figure(kind, run), self._ready(), file_name(name))
                except InputError as error:
                    self._undrawn.append(f"no {kind}: {error}")

    def explain_undrawn(self, were_named: bool) -> None:
        """A figure that lacks its data is an error only if it was named, and none was drawn."""
        if were_named and self._undrawn and not any(p.suffix == ".pdf" for p in self._written):
            raise InputError("; ".join(self._undrawn))
        for reason in self._undrawn:
            logger.warning("%s", reason)

    def page(
        self,
        sections: Sequence[Section],
        runs: Sequence[Run],
        everything: Sequence[Run],
        root: Path,
    ) -> None:
        from byzlab.report.page.document import document

        self._save("report.html", document(sections, runs, everything, root))

    def clients(self, runs: Sequence[Run]) -> None:
        self._save("clients.csv", csv_text(client_records(runs)))

    def say_where(self) -> None:
        by_stem: dict[Path, list[str]] = {}
        for path in self._written:
            by_stem.setdefault(path.with_suffix(""), []).append(path.suffix[1:])
        for stem, kinds in by_stem.items():
            self._say(
                f"wrote {stem}." + (kinds[0] if len(kinds) == 1 else f"{{{','.join(kinds)}}}")
            )

    def _say(self, line: str) -> None:
        self._console.out(line, highlight=False)

    def _save(self, name: str, text: str) -> None:
        path = self._ready() / name
        path.write_text(text, encoding="utf-8")
        self._written.append(path)

    def _ready(self) -> Path:
        if not self._folder.exists():
            self._folder.mkdir(parents=True)
            (self._folder / OUTPUT_MARKER).touch()
        return self._folder


def _suited_figures(table: Table) -> Iterator[str]:
    if lasts := any(c.values and c.metric.field == "lifespan" for c in table.cells.values()):
        yield "lifespan"
    if table.metrics[0].field.startswith(CERTIFIED):
        yield "certificate"
        return
    if len(table.metrics) > 1 or not any(cell.values for cell in table.cells.values()):
        return
    if table.spec.worst_case != "only" and not lasts:
        yield "curves"
    if len(table.cells) > 1:
        yield "heatmap"
    if {"num_byzantine", "num_fake"} & {*table.row_keys, *table.col_keys}:
        yield "attacker_share"
