"""`byzlab report DIR`."""

import argparse
import logging
import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from rich.console import Console

from byzlab.config.startup import write_utf8
from byzlab.errors import InputError, unknown
from byzlab.report.exports import write_small_copies
from byzlab.report.keys import CASE, answers_to, split_list
from byzlab.report.loading import gather
from byzlab.report.metrics import AXES, Metric
from byzlab.report.packs import is_pack
from byzlab.report.reading import Run
from byzlab.report.sections import Section, plan_sections
from byzlab.report.spec import table_spec
from byzlab.report.writing import (
    RUN_FIGURES,
    TABLE_FIGURES,
    ReportWriter,
    show_tables,
)

_FIGURES = (*TABLE_FIGURES, *RUN_FIGURES)


def main(argv: Sequence[str] | None = None) -> None:
    write_utf8()
    logging.basicConfig(format="warning: %(message)s")
    arguments = _parser().parse_args(argv)
    try:
        _report(arguments)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="byzlab report",
        description="Print the table of the runs under DIR, and write it as Markdown, CSV and "
        "LaTeX, with figures, references and a page to explore. "
        "Without --rows, --cols and --metric, it shows the tables that the "
        "experiment defines, or else lays out whatever varies.",
        usage="%(prog)s DIR [options]",
    )
    add = parser.add_argument

    def add_list(flag: str, item: str, purpose: str) -> None:
        add(flag, nargs="+", action="extend", metavar=item, help=purpose)

    add(
        "dir",
        type=Path,
        metavar="DIR",
        help="a folder of runs, at any depth, one run, or a .runs file",
    )
    add_list("--rows", "KEY", "config keys, such as aggregator, partition.alpha or case")
    add_list("--cols", "KEY", "config keys, outermost first")
    add_list(
        "--metric",
        "METRIC",
        "a summary's field (default: the objective's headline, such as accuracy), "
        "or like accuracy@best, accuracy@last5, "
        "rounds@accuracy=0.6, simulated_seconds@accuracy=0.6",
    )
    add_list("--where", "KEY=A,B", "keep these values, in this order; KEY!=A,B drops them")
    add("--worst-case", choices=("show", "hide", "only"), help="over attacks (default: show)")
    add("--interval", action="store_true", help="show confidence intervals, not deviations")
    add("--against", metavar="METHOD", help="test every method against this one, seed by seed")
    add("--alpha", type=float, help="the level of tests and intervals (default: 0.05)")
    add(
        "--bold",
        choices=("test", "best"),
        help="test: the best and those not significantly worse (default); best: the best alone",
    )
    add("--ranks", action="store_true", help="add each method's mean rank over the attacks")
    add_list("--label", "NAME=TEXT", "what to call an option, a key or a metric")
    add_list("--figures", "NAME", f"none, or any of {', '.join(_FIGURES)}")
    add_list("--emphasise", "METHOD", "draw these methods heavier than the rest")
    add(
        "--x",
        choices=AXES,
        help="the curves' x axis",
    )
    add_list("--log", "AXIS", "x, y or both: logarithmic axes; y is also a heat map's colours")
    add("--no-html", action="store_true", help="don't write report.html")
    add("--clients", action="store_true", help="write per-client tests and costs as CSV")
    add("--out", type=Path, metavar="FOLDER", help="where to write (default: DIR/report)")
    add(
        "--export",
        type=Path,
        metavar="PATH",
        help="only write small copies of the runs: to a folder, or as one FILE.runs",
    )
    return parser


def _report(arguments: argparse.Namespace) -> None:
    results = arguments.dir.expanduser()
    everything = gather(results)
    names = {name for run in everything for name in answers_to(run, CASE)}
    where: dict[str, list[str]] = {}
    for key, text in _pairs("--where", arguments.where):
        where.setdefault(key, []).extend(split_list(text, r"\[.*?\]|[^,]+", names) or [""])
    given = {
        "rows": _words(arguments.rows),
        "cols": _words(arguments.cols),
        "metric": _words(arguments.metric),
        "emphasise": _words(arguments.emphasise, names),
        "x": arguments.x,
        "log": "".join(_words(arguments.log) or ()),
        "where": where,
        **{
            name: getattr(arguments, name)
            for name in ("worst_case", "interval", "against", "alpha", "bold", "ranks")
        },
        "labels": dict(_pairs("--label", arguments.label)),
    }
    asked = table_spec(
        {name: value for name, value in given.items() if value or isinstance(value, float)}
    )
    kinds = _words(arguments.figures)
    for kind in set(kinds or ()) - {*_FIGURES, "none"}:
        raise unknown("figure", kind, (*_FIGURES, "none"))

    runs = gather(everything, where)
    sections = plan_sections(runs, asked)
    known = {
        label for s in sections if s.table for at in s.table.rows + s.table.cols for label in at
    }
    for name in set(asked.emphasise) - known:
        raise unknown("method", name, known)
    if arguments.export is not None:
        _export(runs, sections, results, arguments.export.expanduser())
        return
    pack = next(filter(is_pack, (results, results.parent)), None)
    out = results / "report" if pack is None else pack.with_name(f"{pack.stem}-report")
    if arguments.out is None and not os.access(out.parent, os.W_OK):
        for section in sections:
            show_tables(section, Console())
        logging.warning("%s is read-only, so no file was written: give --out FOLDER", out.parent)
        return
    writer = ReportWriter((arguments.out or out).expanduser(), Console())
    for section in sections:
        writer.tables(section)
    writer.failures(runs)
    writer.references(sections)
    if arguments.clients:
        writer.clients(runs)
    for section in sections:
        of_table = kinds and [kind for kind in kinds if kind in TABLE_FIGURES]
        writer.table_figures(section, of_table, everything)
    writer.run_figures(runs, kinds and [kind for kind in kinds if kind in RUN_FIGURES])
    if not arguments.no_html:
        writer.page(sections, runs, everything, results)
    writer.say_where()
    writer.explain_undrawn(were_named=kinds is not None)


def _export(
    runs: Sequence[Run], sections: Sequence[Section], results: Path, destination: Path
) -> None:
    inner, outer = sorted((results.resolve(), destination.resolve()), reverse=True)
    if inner.is_relative_to(outer):
        raise InputError(f"--export needs a folder apart from {results}, neither in nor around it")
    metrics: dict[Run, list[Metric]] = {run: [] for run in runs}
    for section in sections:
        needed = list(section.table.metrics) if section.table else []
        if section.comparison is not None:
            needed += [claim.measured.metric for claim in section.comparison.claims]
        for run in section.runs:
            metrics[run] += set(needed)
    write_small_copies(metrics, destination)
    print(f"wrote {len(runs)} small copies to {destination}")


def _words(items: list[str] | None, names: Collection[str] = ()) -> list[str] | None:
    """`a b` and `a,b` mean the same, except within a case's name."""
    return items and [word for item in items for word in split_list(item, r"[^,\s]+", names)]


def _pairs(flag: str, items: Sequence[str] | None) -> list[tuple[str, str]]:
    pairs = []
    for item in items or ():
        name, equals, text = item.partition("=")
        if not (name and equals):
            raise InputError(f"{flag} takes NAME=VALUE, not '{item}'")
        pairs.append((name, text))
    return pairs
