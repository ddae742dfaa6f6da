"""What the rows of a user's board rest on, besides its definition."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from byzlab.auditing.setup import Lines, assembled
from byzlab.config.composition import compose_config
from byzlab.config.settings import digest, settings_hash
from byzlab.errors import InputError
from byzlab.leaderboard.board import Board, Overrides
from byzlab.leaderboard.results import Basis, Row
from byzlab.store.dependencies import changes_in
from byzlab.store.sources import source_hashes

Change = Literal["data", "code", "unknown"]


class Inputs:
    """As they are now. `housekeeping` are overrides that say where the data is."""

    def __init__(self, board: Board, housekeeping: Lines, config_dir: str | None) -> None:
        self._board, self._config_dir = board, config_dir and str(Path(config_dir).resolve())
        self._shared = [line for line in housekeeping if line.startswith("data_dir")]
        data, code = [], list[object]()
        for federation in board.federations.values():
            config = compose_config([*federation.overrides, *self._shared], config_dir)
            with assembled(config) as simulation:
                files = simulation.dependencies.found
                fingerprint = simulation.workload.data.dataset.fingerprint
                data.append([fingerprint, simulation.config["start_from"]["file_sha256"], files])
            code += (self._code(*federation.overrides, *lines) for lines in board.attacks.values())
        self._data, self._attacks = digest(data)[:12], code

    def basis(self, settings: Sequence[Overrides], dependencies: Mapping[str, str]) -> Basis:
        code = digest([self._attacks, [self._code(*lines) for lines in settings]])[:12]
        return Basis(
            data=self._data, code=code, dependencies=dict(dependencies), config_dir=self._config_dir
        )

    def _code(self, *lines: str) -> list[object]:
        config = compose_config(lines, self._config_dir)
        return [settings_hash(config), source_hashes(config)]


def changes(
    board: Board, rows: Mapping[str, Row], housekeeping: Lines, config_dir: str | None
) -> dict[str, Change]:
    """For each row that may no longer be what the board would give, why."""
    found: dict[str, Change] = {}
    inputs: dict[str | None, Inputs] = {}
    for name, row in rows.items():
        if (before := row.basis) is None:
            found[name] = "unknown"
            continue
        folder = config_dir or before.config_dir
        try:
            if folder not in inputs:
                inputs[folder] = Inputs(board, housekeeping, folder)
            now = inputs[folder].basis(row.settings, {})
        except InputError:
            found[name] = "unknown"
            continue
        if now.data != before.data:
            found[name] = "data"
        elif now.code != before.code or changes_in(before.dependencies):
            found[name] = "code"
    return found
