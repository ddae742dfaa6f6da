"""An artifact's tables, built in the same way when it is packed and when it is checked."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from byzlab.errors import InputError
from byzlab.report.keys import label_of, select
from byzlab.report.reading import Run
from byzlab.report.sections import Section, file_name, plan_sections
from byzlab.report.spec import TableSpec
from byzlab.report.versions import current, group_by


def build_tables(runs: Sequence[Run], root: Path, asked: TableSpec) -> dict[str, Section]:
    """By name: those of `byzlab report` on the whole folder, and on each that holds runs."""
    shown = [run for run in runs if is_shown(run, root)]
    if asked.model_fields_set:
        return dict(_sections(select(shown, asked.where) if asked.where else shown, asked))
    parts = group_by(shown, lambda run: run.path.parent.relative_to(root).as_posix())
    parts.pop(".", None)
    tables: dict[str, Section] = {}
    for folder, members in [*sorted(parts.items()), (".", shown)]:
        known = [{run.path for run in section.runs} for section in tables.values()]
        with suppress(InputError):  # Runs that give no table are still results.
            for name, section in _sections(members, asked):
                if {run.path for run in section.runs} not in known:
                    tables[str(PurePosixPath(folder, name))] = section
    return tables


def _sections(runs: Sequence[Run], asked: TableSpec) -> Iterator[tuple[str, Section]]:
    objectives = group_by(current(runs), lambda run: label_of(run, "objective"))
    for objective, alike in objectives.items():
        for section in plan_sections(alike, asked):
            if section.table is not None:
                yield file_name(f"{objective}-" * (len(objectives) > 1) + section.name), section


def is_shown(run: Run, root: Path) -> bool:
    return not any(part.startswith(".") for part in run.path.relative_to(root).parts)


def differences(stored: str, rebuilt: str) -> Iterator[str]:
    """Between two tables as CSV. A later byzlab may add columns, and SciPy change a last digit."""
    old, new = (list(csv.DictReader(io.StringIO(text))) for text in (stored, rebuilt))
    if len(old) != len(new):
        yield f"it has {len(old)} cells, and the runs give {len(new)}"
        return
    for line, (before, now) in enumerate(zip(old, new, strict=True), start=2):
        for column, value in ({"mean": ""} | before).items():
            if not _is_same(value, now.get(column)):
                yield f"line {line} has {column} {value}, and the runs give {now.get(column)}"


def _is_same(stored: str, rebuilt: str | None) -> bool:
    try:
        return stored == rebuilt or math.isclose(float(stored), float(rebuilt or ""), abs_tol=1e-12)
    except (TypeError, ValueError):
        return False
