"""Running one cell of a sweep, so that whatever goes wrong in it stays in it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from byzlab.config.composition import Config
from byzlab.errors import Illegal, InputError
from byzlab.runs.assembly import assemble
from byzlab.runs.caveats import warnings_of
from byzlab.runs.display import shown
from byzlab.runs.folder import RunFolder, headline_of
from byzlab.runs.identity import identify
from byzlab.runs.runner import Observer, Result, describe, execute, record_failure, stored_result

_DERIVED_COUNTS = {"num_clients", "num_byzantine", "f"}


@dataclass(frozen=True)
class Ending:
    """How a cell ended, in brief."""

    status: str
    score: str | None = None  # its headline metric
    reused: bool = False
    error: str | None = None
    warnings: Sequence[str] = ()
    folder: str | None = None  # its name, unless the cell failed
    was_refused: bool = False  # it failed on its settings, before any training


def run_cell(config: Config, observers: Sequence[Observer] = ()) -> Ending:
    simulation = None
    try:
        # Named first, so that the source is read when it is imported and not an edit later.
        receipt = _receipt(config)
        try:
            simulation = assemble(config)
        except Exception as error:
            record_failure(_as_stored(config), error)
            raise
        result = execute(simulation, observers)
        _withdraw_failure(config)
        if not _rests_on_files(config, result):
            with suppress(OSError):  # It only saves time, and the folder may be read-only.
                receipt.parent.mkdir(parents=True, exist_ok=True)
                receipt.write_text(result.path.name, encoding="utf-8")
    except Exception as error:
        was_refused = simulation is None and isinstance(error, InputError)
        status = "illegal" if isinstance(error, Illegal) else "failed"
        return Ending(status, error=describe(error), was_refused=was_refused)
    return _ending(result)


def stored_ending(config: Config) -> Ending | None:
    """The result that an earlier sweep left for this cell, found without loading any data."""
    try:
        name = _receipt(config).read_text(encoding="utf-8")
        result = stored_result(RunFolder(results_dir(config) / name), config) if name else None
    except (OSError, ValueError):  # Running the cell reports it.
        return None
    return None if result is None else _ending(result)


def results_dir(config: Config) -> Path:
    return Path(str(config["results_dir"])).expanduser()


def _ending(result: Result) -> Ending:
    name = headline_of(result.summary)
    score = None if result.summary[name] is None else shown(name, result.summary[name])
    warnings = warnings_of(result.summary)
    return Ending(result.summary["status"], score, result.reused, None, warnings, result.path.name)


def _receipt(config: Config) -> Path:
    """A file that names the cell's folder, which itself depends on values that assembly derives."""
    return results_dir(config) / ".sweeps" / "ended" / identify(config).folder.name


def _rests_on_files(config: Config, result: Result) -> bool:
    """Whether the run's name holds a hash of a user's file, which must be read every time."""
    amended = {key for key, value in result.config.items() if value != config.get(key)}
    return "data" in result.summary["sources"] or not amended <= _DERIVED_COUNTS


def _as_stored(config: Config) -> Config:
    """A cell that can't be assembled still shows f as its neighbours in a table do."""
    return config | {"f": config["num_byzantine"] if config["f"] is None else config["f"]}


def _withdraw_failure(config: Config) -> None:
    """Remove the record of an earlier failure to assemble, if it lies in a folder of its own."""
    folder = RunFolder(identify(_as_stored(config)).folder)
    if (folder.read_summary() or {}).get("status") == "failed" and not folder.rounds.exists():
        folder.remove()
