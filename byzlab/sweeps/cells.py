"""Running one cell of a sweep, so that its errors don't affect the others."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from byzlab.config.composition import Config
from byzlab.core.doubles import set_apart
from byzlab.errors import Illegal, InputError, Killed, blame_for, describe
from byzlab.runs.assembly import assemble
from byzlab.runs.runner import Observer, execute, folder_of, record_failure
from byzlab.store.folder import RunFolder
from byzlab.store.identity import identify
from byzlab.store.result import Result
from byzlab.store.sources import is_all_shipped, users_code
from byzlab.sweeps.cell_results import CellResult, ending_of, leave_receipt, receipt_for
from byzlab.sweeps.events import Events

_DERIVED_COUNTS = {"num_clients", "num_byzantine", "f"}

Announce = Callable[[Path, float], None]  # takes the run's folder, and the bytes that it needs


def run_cell(config: Config, observers: Sequence[Observer], announce: Announce) -> CellResult:
    simulation = None
    try:
        # Hash the source first, so that an edit made after the import can't enter the hash.
        receipt = receipt_for(config)
        try:
            simulation = assemble(config)
        except Exception as error:
            folder = record_failure(_as_stored(config), error)
            if isinstance(error, Illegal) and _is_settled_by_settings(config):
                leave_receipt(receipt, folder)
            raise
        announce(folder_of(simulation), simulation.estimated_bytes)
        result = execute(simulation, observers)
        _withdraw_failure(config, result.path)
        if not _rests_on_files(config, result):
            leave_receipt(receipt, result.path)
    except Exception as error:
        was_refused = simulation is None and isinstance(error, InputError)
        status = "illegal" if isinstance(error, Illegal) else "failed"
        return CellResult(
            status, error=describe(error), was_refused=was_refused, blame=blame_for(error)
        )
    return ending_of(result)


def run_cell_apart(config: Config, observers: Sequence[Observer], announce: Announce) -> CellResult:
    """For a process that goes on to other cells, which must not meet this one's module state."""
    with set_apart(*users_code(config)).acting():
        return run_cell(config, observers, announce)


def run_in_turn(events: Events) -> None:
    """Run the cells one after another in this process."""
    observers: list[Observer] = [lambda row: events.round_ended(row["round"])]
    for number, cell in events.cells.items():
        ending = run_cell_apart(cell.config, observers, partial(events.started, number))
        events.ended(number, ending)


def record_kill(config: Config, folder: Path | None, how: str) -> CellResult:
    """For a cell whose process died. Its checkpoint stays, for the next sweep to resume from."""
    error = Killed(f"its process {how}")
    with suppress(InputError, OSError):  # The sweep still reports it.
        record_failure(_as_stored(config), error, folder)
    return CellResult("failed", error=describe(error), blame=blame_for(error))


def _rests_on_files(config: Config, result: Result) -> bool:
    """Whether the run's name holds a hash of a user's file, which must be read every time."""
    amended = {key for key, value in result.config.items() if value != config.get(key)}
    has_files = "data" in result.summary["sources"] or RunFolder(result.path).dependencies.exists()
    return has_files or not amended <= _DERIVED_COUNTS


def _is_settled_by_settings(config: Config) -> bool:
    """Whether a refusal depends only on the settings and byzlab's code, not on a user's file."""
    nodes = [node for node in config.values() if isinstance(node, dict)]
    return is_all_shipped(config) and not any(node.get("path") for node in nodes)


def _as_stored(config: Config) -> Config:
    """Fill in the default f, so that a cell that can't be assembled lines up in a table."""
    return config | {"f": config["num_byzantine"] if config["f"] is None else config["f"]}


def _withdraw_failure(config: Config, ended: Path) -> None:
    """Remove the record of an earlier failure to assemble, if it lies in a folder of its own."""
    folder = RunFolder(identify(_as_stored(config)).folder)
    summary = {} if folder.path == ended else folder.read_summary() or {}
    if summary.get("status") == "failed" and not folder.rounds.exists():
        folder.remove()
