"""Audit records, whose scores must be those of the runs beside them."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from byzlab.artifacts.anonymiser import Anonymiser
from byzlab.config.documents import reason_of
from byzlab.errors import Damaged
from byzlab.report.keys import group_of, label_of
from byzlab.report.reading import Run
from byzlab.report.versions import group_by
from byzlab.store.migrations import FORMAT_VERSION, migrated_audit_record

_TYPES: dict[str, Any] = {
    **dict.fromkeys(("defence", "metric", "attack", "command"), str),
    **dict.fromkeys(("clean", "worst"), float | int | None),
    "seeds": list,
}


@dataclass(frozen=True)
class AuditRecord:
    path: Path
    fields: dict[str, Any]
    kin: list[Run]  # its defence's runs, with and without attacks

    def __str__(self) -> str:
        clean, worst = (self.fields[key] for key in ("clean", "worst"))
        clean, worst = ("destroyed" if s is None else f"{s:.4g}" for s in (clean, worst))
        return (
            f"Audit of {self.fields['defence']}: {self.fields['metric']} {clean} without an "
            f"attack, and {worst} under {self.fields['attack']}"
        )

    def fault(self) -> str | None:
        worst = self.fields["attack"].partition(" ")[0]
        for key, attack in (("clean", "none"), ("worst", worst)):
            runs = [run for run in self.kin if label_of(run, "attack") == attack]
            if not any(self._gives(self.fields[key], s) for s in group_by(runs, _setup).values()):
                return f"the {key} score in {self.path.name} is not that of its runs"
        return None

    def anonymous(self, anonymiser: Anonymiser, code: str | None) -> dict[str, Any]:
        words = shlex.split(self.fields["command"])
        if "--config-dir" in words[:-1]:
            words[words.index("--config-dir") + 1] = code or "code"
        words = [word for word in words if not word.startswith(("results_dir=", "data_dir="))]
        command = {"command": shlex.join(map(anonymiser.text, words))}
        return {**anonymiser.value(self.fields), **command, "format_version": FORMAT_VERSION}

    def _gives(self, score: float | None, runs: Sequence[Run]) -> bool:
        """A defence that raised an error is scored as destroyed, which no run's summary says."""
        runs = [run for run in runs if run.settings.get("seed") in self.fields["seeds"]]
        scores: list[Any] = [run.summary.get(self.fields["metric"]) for run in runs]
        if any(run.crashed for run in runs):
            return True
        if len(runs) != len(self.fields["seeds"]) or any(run.failed for run in runs):
            return False
        if None in scores or score is None:
            is_same = None in scores and score is None
        else:
            is_same = math.isclose(fmean(scores), score)
        rows = (row for run in runs for row in run.rounds())
        return is_same or any("defence_error" in row.get("attack", ()) for row in rows)


def audit_records(runs: Sequence[Run]) -> Iterator[AuditRecord]:
    """A record is named for its first run without an attack."""
    for folder, beside in group_by(runs, lambda run: run.path.parent).items():
        for path in sorted(folder.glob("audit-*.json")):
            start = f"{path.stem.removeprefix('audit-')}-"
            firsts = [_federation(run) for run in beside if run.path.name.startswith(start)]
            yield AuditRecord(path, _read(path), [r for r in beside if _federation(r) in firsts])


def _read(path: Path) -> dict[str, Any]:
    try:
        fields = migrated_audit_record(json.loads(path.read_bytes()))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise Damaged(path, reason_of(error)) from error
    for key, kind in _TYPES.items():
        if key not in fields or not isinstance(fields[key], kind):
            raise Damaged(path, f"its `{key}` is missing or of the wrong type")
    return fields


def _setup(run: Run) -> object:
    return run.setup


def _federation(run: Run) -> set[tuple[str, Any]]:
    return {item for item in run.setup if group_of(item[0]) != "attack"}
