"""The rows of every board in a folder, as one JSON file beside their definitions."""

import json
import tempfile
from pathlib import Path

from filelock import FileLock
from pydantic import Field, TypeAdapter

from byzlab.config.settings import digest
from byzlab.core.files import replacing
from byzlab.errors import InputError
from byzlab.leaderboard.board import Board, Overrides, Record, reason
from byzlab.leaderboard.entries import entries_of


class BackdoorRates(Record):
    attack: str
    success: float
    unpoisoned: float
    gains: list[float] = Field(default_factory=list)  # by seed, on a board that ranks by them

    @property
    def planted(self) -> float:
        return self.success - self.unpoisoned


class Standing(Record):
    """A rule in one federation. The lists have an accuracy for each seed."""

    defence: Overrides  # the variant that tuning chose
    given: list[str]
    clean: list[float]
    worst: list[float]
    attack: str
    error: str | None = None  # what that attack made the rule raise
    breakdown: int | None = None
    backdoor: BackdoorRates | None = None
    false_alarms: float | None = None
    milliseconds: float | None = None


class Basis(Record):
    """Hashes of what a row of a user's board was computed from."""

    data: str
    code: str
    dependencies: dict[str, str] = Field(default_factory=dict)
    config_dir: str | None = None


class Row(Record):
    settings: list[Overrides]
    standings: dict[str, Standing | str]  # by federation; a text says why it can't run there
    is_reference: bool = False  # it is told who attacks
    basis: Basis | None = None
    refutation: str | None = None  # how a fresh seed ruined an entry, which then has no tier

    @property
    def ran(self) -> dict[str, Standing]:
        return {name: s for name, s in self.standings.items() if isinstance(s, Standing)}


class _Stored(Record):
    fingerprint: str
    rows: dict[str, Row]


def results_path(board: Board) -> Path:
    return board.path.with_name("leaderboard.json")


def is_stale(board: Board) -> bool:
    stored = _read(results_path(board)).get(board.name)
    return stored is not None and stored.fingerprint != board.fingerprint


def read_rows(board: Board) -> dict[str, Row]:
    """Those that were computed under today's definition, with today's settings for the rule."""
    stored, entries = _read(results_path(board)).get(board.name), entries_of(board)
    rows = stored.rows if stored and stored.fingerprint == board.fingerprint else {}
    return {
        n: row for n, row in rows.items() if n in entries and row.settings == entries[n].settings
    }


def write_row(board: Board, name: str, row: Row) -> None:
    """Add or replace one, and drop the board's stale ones. Other processes may be doing so too."""
    path = results_path(board)
    # Elsewhere, since the folder is shipped.
    lock = Path(tempfile.gettempdir()) / f"byzlab-{digest({'file': str(path.resolve())})}.lock"
    try:
        with FileLock(lock):
            rows = read_rows(board) | {name: row}
            boards = _read(path) | {board.name: _Stored(fingerprint=board.fingerprint, rows=rows)}
            with replacing(path) as file:
                file.write(_text(boards).encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {reason(error)}") from error


def _read(path: Path) -> dict[str, _Stored]:
    try:
        return TypeAdapter(dict[str, _Stored]).validate_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the results in {path}: {reason(error)}") from error


def _text(boards: dict[str, _Stored]) -> str:
    """A line for each row, so that a diff shows which have changed."""
    blocks = []
    for name, stored in sorted(boards.items()):
        rows = ",\n".join(
            f"{json.dumps(rule)}:{row.model_dump_json(exclude_defaults=True)}"
            for rule, row in sorted(stored.rows.items())
        )
        head = f'{json.dumps(name)}:{{"fingerprint":{json.dumps(stored.fingerprint)},"rows":{{'
        blocks.append(f"{head}\n{rows}\n}}}}")
    return "{\n" + ",\n".join(blocks) + "\n}\n"
