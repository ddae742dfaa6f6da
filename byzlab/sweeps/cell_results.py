"""How a cell ended, and finding that out again without torch or any data."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from byzlab.config.composition import Config
from byzlab.runs.display import shown
from byzlab.store.caveats import warnings_of
from byzlab.store.folder import RunFolder
from byzlab.store.identity import identify
from byzlab.store.result import Result, note_request, stored_result
from byzlab.store.tracking import trackers_behind


@dataclass(frozen=True)
class CellResult:
    status: str
    score: str | None = None  # its headline metric
    reused: bool = False
    error: str | None = None
    warnings: Sequence[str] = ()
    folder: str | None = None  # its name, unless the cell failed
    was_refused: bool = False  # it failed on its settings, before any training
    blame: str | None = None  # as `blame_for` gives it


Report = Callable[[int, CellResult], None]  # takes the cell's number


class Validation(NamedTuple):
    name: str
    value: float
    higher_is_better: bool


def results_dir(config: Config) -> Path:
    return Path(str(config["results_dir"])).expanduser()


def new_sweep_folder(config: Config) -> Path:
    """For a launcher's or a sweeper's own files."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")
    return results_dir(config).resolve() / ".sweeps" / stamp


def ending_of(result: Result) -> CellResult:
    name = result.summary["headline"]
    score = None if result.summary[name] is None else shown(name, result.summary[name])
    warnings = warnings_of(result.summary)
    return CellResult(
        result.summary["status"], score, result.reused, None, warnings, result.path.name
    )


def receipt_for(config: Config) -> Path:
    """A file that names the cell's folder, which itself depends on values that assembly derives."""
    return results_dir(config) / ".sweeps" / "ended" / identify(config).folder.name


def leave_receipt(receipt: Path, folder: Path) -> None:
    with suppress(OSError):  # It only saves time, and the folder may be read-only.
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_text(folder.name, encoding="utf-8")


def stored_ending(config: Config) -> CellResult | None:
    """What an earlier sweep left for this cell, unless it failed."""
    try:
        if not (name := receipt_for(config).read_text(encoding="utf-8")):
            return None
        folder = RunFolder(results_dir(config) / name)
        if result := stored_result(folder, config):
            # A worker sends it, since a tracker's connections would not survive a fork.
            return None if trackers_behind(folder, config) else ending_of(result)
        if (summary := folder.read_summary() or {}).get("illegal"):
            with suppress(OSError):
                note_request(folder, config)
            return CellResult("illegal", reused=True, error=summary["error"], was_refused=True)
    except (OSError, ValueError):  # Running the cell reports it.
        pass
    return None


def validation_of(config: Config, ending: CellResult) -> Validation | None:
    """The last round's score on the held-out training samples. No test figure enters it."""
    if ending.folder is None or not config["evaluation"]["validation"]:
        return None
    summary: Any = RunFolder(results_dir(config) / ending.folder).read_summary()
    is_loss = config["evaluation"]["metric"] == "loss"
    name = "loss" if is_loss else summary["headline"]
    higher_is_better = not is_loss and summary["higher_is_better"]
    value = summary.get(f"validation_{name}")
    if value is None:  # The model diverged.
        value = -math.inf if higher_is_better else math.inf
    return Validation(name, value, higher_is_better)
