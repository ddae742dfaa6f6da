"""The tables that a report holds: those that were asked for, or that the experiments carry."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from byzlab.report.certificates import certificate_table, certified_runs
from byzlab.report.keys import narrow
from byzlab.report.published import Comparison
from byzlab.report.reading import Run
from byzlab.report.spec import TableSpec, stored_tables
from byzlab.report.tables import Table, build_table, checked_table

_ADJUSTABLE = {"worst_case", "interval", "against", "alpha", "bold", "ranks", "emphasise"}
_ADJUSTABLE |= {"log", "x"}


@dataclass(frozen=True)
class Section:
    name: str  # of its files
    spec: TableSpec
    runs: list[Run]
    table: Table | None  # None if an experiment's table has no run yet
    comparison: Comparison | None


def plan_sections(runs: Sequence[Run], asked: TableSpec) -> list[Section]:
    """The table that was asked for; or, if none was, those that the experiments carry."""
    is_typed = bool(asked.model_fields_set & {"rows", "cols", "metric"})
    sections = []
    for name, stored, members in [(None, None, list(runs))] if is_typed else stored_tables(runs):
        if stored is None:
            table = checked_table(members, asked)
            spec = table.spec
            sections.append(Section(file_name("-".join(spec.metric)), spec, members, table, None))
            sections += [] if is_typed else _of_personal_models(members, asked, spec.metric[0])
            continue
        changes = asked.model_dump(include=_ADJUSTABLE, exclude_unset=True)
        changes |= {"where": stored.where | asked.where, "labels": stored.labels | asked.labels}
        spec, members = stored.model_copy(update=changes), narrow(members, stored.where)
        spec, comparison = spec.with_metric(members), None
        if spec.published and spec.tolerance:
            comparison = Comparison(members, spec, spec.published, spec.tolerance)
        built = build_table(members, spec) if members else None
        sections.append(Section(file_name(name or "table"), spec, members, built, comparison))
    if not is_typed and (certified := certified_runs(runs)):
        table = certificate_table(certified, asked)
        sections.append(Section("certificate", table.spec, certified, table, None))
    return sections


def _of_personal_models(runs: Sequence[Run], asked: TableSpec, headline: str) -> list[Section]:
    """A second table, where the first shows the global model and clients use another."""
    name = f"personal_{headline}"
    own = [run for run in runs if name in run.summary or f"local_{headline}" in run.summary]
    if all(run.summary.get(name) in (None, run.summary[headline]) for run in own):
        return []
    table = build_table(own, asked.model_copy(update={"metric": [name]}))
    return [Section(name, table.spec, own, table, None)]


def file_name(name: str) -> str:
    return re.sub(r"[^\w.=+-]", "_", name.replace("@", "-"))[:200]
