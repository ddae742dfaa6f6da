"""A JSON Lines file as a table: each line's object is a row."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from byzlab.data.headers import Header, column_key
from byzlab.data.sheets import Dialect, Sheet, read_text, tidy
from byzlab.errors import InputError


class JsonLines(Sheet):
    """Rows go by their line's number. A key that a line lacks is a gap, as `null` is."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path, self.dialect, self.decimal = path, dialect, "."
        lines = enumerate(read_text(path, dialect.encoding).split("\n"), 1)
        self._rows = {number: self._row(number, line) for number, line in lines if line.strip()}
        if not self._rows:
            raise InputError(f"{path} has no rows")
        keys = {key: key for row in self._rows.values() for key in row}
        self.header = Header(0, "", keys)

    def is_spare(self, column: str) -> bool:
        return False

    def settle(
        self,
        texts: Collection[str],
        ignored: Collection[str],
        targets: Collection[str] = (),
        prose: Collection[str] = (),
    ) -> None:
        """Only the columns that are used become cells."""
        used: Sequence[str] = [*texts, *(name for name in prose if name not in ignored)]
        cells = {name: [self._cell(number, name) for number in self._rows] for name in used}
        self.cells = pd.DataFrame(cells, list(self._rows), dtype=object).apply(tidy)

    def _row(self, number: int, line: str) -> dict[str, Any]:
        try:
            row = json.loads(line, parse_float=str, parse_int=str, parse_constant=str)
        except RecursionError as error:
            raise InputError(f"{self.path}, row {number}: it is nested too deeply") from error
        except json.JSONDecodeError as error:
            raise InputError(
                f"{self.path}, row {number}: each line must be one JSON object ({error.msg})"
            ) from error
        if not isinstance(row, dict):
            raise InputError(f"{self.path}, row {number}: each line must be one JSON object")
        return {column_key(key): value for key, value in row.items()}

    def _cell(self, number: int, name: str) -> str:
        value = self._rows[number].get(name)
        if isinstance(value, list | dict):
            raise InputError(
                f"{self.path}, row {number}: '{name}' must be one text or number, not a "
                f"{type(value).__name__}; several labels go under a key each, as 0 or 1"
            )
        return "" if value is None else str(value)
