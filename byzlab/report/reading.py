"""Finding run folders and reading them."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from byzlab.config.case_names import CaseName, names_in
from byzlab.config.documents import reason_of
from byzlab.config.settings import decisive
from byzlab.errors import Damaged, InputError
from byzlab.report.packs import SUFFIX, folder_at, is_pack, read_pack
from byzlab.store.caveats import Caveat, caveats_of, warnings_of
from byzlab.store.folder import RunFolder
from byzlab.store.integrity import check_log

logger = logging.getLogger(__name__)

Row = dict[str, Any]

OUTPUT_MARKER = ".byzlab-report"  # lies in each folder that a report wrote
_RUN_FILES = {"config.yaml", "summary.json", "rounds.jsonl"}
_WARNINGS_SHOWN = 5
_REDO = "restore it, or add redo_damaged=true to the run's command"


@dataclass(frozen=True, eq=False)
class Run:
    folder: RunFolder
    config: Mapping[str, Any]
    settings: Mapping[str, Any]  # by dotted key, without the incidental ones
    summary: Mapping[str, Any]
    requested: float

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def status(self) -> str:
        return str(self.summary["status"])

    @property
    def is_illegal(self) -> bool:
        """It failed because a method doesn't apply to its settings."""
        return bool(self.summary.get("illegal"))

    @property
    def ending(self) -> str:
        """Its status for a reader. An illegal run is stored as failed, but is no fault."""
        return "illegal" if self.is_illegal else self.status

    @property
    def failed(self) -> bool:
        """It has no result, which is also true of an illegal run."""
        return self.status == "failed"

    @property
    def crashed(self) -> bool:
        """It failed since the server or its defence raised an error in a round."""
        return self.failed and self.summary.get("blame") == "server"

    @property
    def sources(self) -> Mapping[str, str]:
        return self.summary.get("sources") or {"all": self.summary.get("source_hash", "")}

    @property
    def departures(self) -> list[str] | None:
        """How the run differs from the published set-up; None if that wasn't recorded."""
        return (self.config.get("experiment") or {}).get("departures")

    @property
    def experiment(self) -> str:
        return str((self.config.get("experiment") or {}).get("name", "none"))

    @cached_property
    def cases(self) -> list[CaseName]:
        """The named cases that it belongs to, one at most for each axis of its experiment."""
        return names_in(self.config)

    @cached_property
    def code_keys(self) -> list[str]:
        """The settings that name code or a file."""
        return [key for key in self.settings if key.endswith(("._target_", ".path"))]

    @cached_property
    def setup(self) -> frozenset[tuple[str, Any]]:
        """What the seeds of one experiment have in common."""
        return frozenset(self.settings.items()) - {("seed", self.settings.get("seed"))}

    @property
    def caveats(self) -> list[Caveat]:
        return caveats_of(self.summary)

    @property
    def warnings(self) -> list[str]:
        return [] if self.failed else warnings_of(self.summary)

    def rounds(self) -> list[Row]:
        folder = self.folder
        try:
            check_log(folder, self.summary)
            return list(folder.read_rounds())
        except Damaged as damage:
            raise InputError(f"{damage}: {_REDO}") from damage
        except OSError as error:
            raise InputError(f"cannot read {folder.rounds}: {error.strerror}") from error


def read_runs(results_dir: str | Path) -> list[Run]:
    """Every run that has ended, at any depth or packed. Other folders draw a warning."""
    runs, faults = [], []
    for folder in _candidates(Path(results_dir).expanduser()):
        path = folder.path
        try:
            runs.append(_read(folder))
            if runs[-1].summary.get("config_edited"):
                faults.append(f"{path / 'config.yaml'} was changed after the run: {_REDO}")
        except Damaged as damage:
            faults.append(f"skipped a run, since {damage}: {_REDO}")
        except (OSError, ValueError) as error:
            faults.append(f"skipped {path}: {reason_of(error)}")
    for message in faults[:_WARNINGS_SHOWN]:
        logger.warning(message)
    if len(faults) > _WARNINGS_SHOWN:
        logger.warning("%d more folders have such faults", len(faults) - _WARNINGS_SHOWN)
    return runs


def read_run(path: Path) -> Run:
    folder = folder_at(path)
    try:
        return _read(folder)
    except Damaged as damage:
        raise InputError(f"{damage}: {_REDO}") from damage
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {reason_of(error)}") from error


def flatten(node: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in node.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _candidates(root: Path) -> Iterator[RunFolder]:
    if is_pack(root):
        yield from read_pack(root).values()
    elif is_pack(root.parent):
        yield folder_at(root)
    elif root.is_dir():
        yield from _walk(root)
    else:
        raise InputError(f"{root} is not a folder, or an exported {SUFFIX} file")


def _walk(root: Path) -> Iterator[RunFolder]:
    for folder, children, files in os.walk(root):
        children[:] = sorted(name for name in children if not name.startswith("."))
        is_root = folder == str(root)
        if {"config.yaml", "summary.json"}.issubset(files):
            children.clear()
            yield RunFolder(Path(folder))
        elif not is_root and OUTPUT_MARKER in files:
            children.clear()
        elif packs := sorted(n for n in files if n.endswith(SUFFIX) and not n.startswith(".")):
            for name in packs:
                yield from read_pack(Path(folder, name)).values()
        elif not children and (not is_root or _RUN_FILES.intersection(files)):
            yield RunFolder(Path(folder))


def _read(folder: RunFolder) -> Run:
    if not folder.config.exists():
        raise ValueError("it has no config.yaml, so it is not a run")
    if (summary := folder.read_summary()) is None:
        raise ValueError("it has no summary.json: the run is in progress, or was interrupted")
    config = folder.read_config()
    if "settings_hash" in summary and summary["settings_hash"] != folder.stored_settings_hash():
        parts = {part for part in summary.get("sources", ()) if part != "data" and " " not in part}
        if lost := sorted(part for part in parts if not config.get(part)):
            raise Damaged(folder.config, f"it has no `{lost[0]}`")
        summary["config_edited"] = True
    try:
        requested = float(folder.requested.read_bytes())
    except (FileNotFoundError, ValueError):
        requested = folder.summary.stat().st_mtime
    settings = {key: _hashable(value) for key, value in flatten(decisive(config)).items()}
    return Run(folder, config, settings, summary, requested)


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return json.dumps(value, sort_keys=True, default=str) if isinstance(value, dict) else value
