"""Checking an unpacked artifact against itself. Nothing here imports what a config names."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from byzlab.artifacts.audits import AuditRecord, audit_records
from byzlab.artifacts.checks import check_run
from byzlab.artifacts.manifest import RESULTS, TABLES, Manifest
from byzlab.artifacts.tables import build_tables, differences
from byzlab.errors import Damaged, InputError, describe
from byzlab.report.reading import Run, read_run
from byzlab.report.sections import Section
from byzlab.report.spec import table_spec

_DIFFERENCES_SHOWN = 3  # of a table


@dataclass(frozen=True)
class Findings:
    runs: dict[str, Run]
    tables: dict[str, Section]
    audits: list[AuditRecord]
    faults: list[str]


def examine(folder: Path, manifest: Manifest) -> Findings:
    try:
        return _examine(folder, manifest)
    except Exception as error:  # Its files may hold anything.
        reason = describe(error).replace(f"{folder}/", "")
        raise InputError(f"the artifact's results cannot be read: {reason}") from error


def _examine(folder: Path, manifest: Manifest) -> Findings:
    runs = {name: read_run(folder / RESULTS / name) for name in manifest.runs}
    summaries = {f"{RESULTS}/{name}/summary.json" for name in runs}
    faults = [
        f"{name} is of no run that the manifest lists"
        for name in manifest.files
        if name.startswith(f"{RESULTS}/") and name.endswith("/summary.json")
        if name not in summaries
    ]
    for run in runs.values():
        try:
            check_run(run)
        except Damaged as damage:
            faults.append(str(damage).replace(f"{folder}/", ""))
    tables = build_tables(list(runs.values()), folder / RESULTS, table_spec(manifest.table))
    faults += _table_faults(folder, manifest, tables)
    audits = list(audit_records(list(runs.values())))
    faults += filter(None, (record.fault() for record in audits))
    return Findings(runs, tables, audits, faults)


def _table_faults(folder: Path, manifest: Manifest, tables: dict[str, Section]) -> Iterator[str]:
    rebuilt = {f"{TABLES}/{name}.csv": section.table for name, section in tables.items()}
    stored = {name for name in manifest.files if name.startswith(f"{TABLES}/")}
    for name in sorted(stored | rebuilt.keys()):
        if name not in stored:
            yield f"the runs give {name}, which the artifact lacks"
        elif (table := rebuilt.get(name)) is None:
            yield f"the runs do not give {name}"
        else:
            found = differences((folder / name).read_bytes().decode(), table.to_csv())
            yield from (f"{name}: {text}" for text in islice(found, _DIFFERENCES_SHOWN))
