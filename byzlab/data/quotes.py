"""Stray quotes in a delimited file, which would swallow the rows below."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from byzlab.data.headers import NUMBER
from byzlab.errors import InputError

_QUOTED = re.compile(r' *"(?:[^"]|"")*+" *')


def is_unquoted(rows: str, separator: str, width: int) -> bool:
    """Many TSV files are written with no quoting, so that a text may start with any character."""
    if separator != "\t" or '"' not in rows:
        return False
    lines = [line for line in rows.split("\n") if line.strip()]
    cells = (cell for line in lines if '"' in line for cell in line.split("\t"))
    return all(line.count("\t") == width - 1 for line in lines) and any(
        cell.lstrip(" ").startswith('"') and not _QUOTED.fullmatch(cell) for cell in cells
    )


def refuse_stray_quotes(path: Path, rows: str, separator: str, width: int, skipped: int) -> None:
    """A quoted cell may have several lines, but not lines that are whole rows of the table."""
    columns: list[set[str]] = []
    for cell in _cells_of_many_lines(rows, separator):
        start, end = rows.rfind("\n", 0, cell.start()) + 1, rows.find("\n", cell.end())
        end = len(rows) if end < 0 else end
        is_stray = not cell[1] or rows[cell.end() : end].lstrip(" ")[:1] not in ("", separator)
        lines = [line.split(separator) for line in rows[start:end].split("\n") if line.strip()]
        if not is_stray and len(lines) > 1 and len(lines[0]) == len(lines[-1]) == width:
            columns = columns or _values_by_column(rows, separator, width)
            are_rows = [len(line) == width and _is_row(line, columns) for line in lines]
            is_stray = are_rows[0] and are_rows[-1] and 2 * sum(are_rows) > len(lines)
        if is_stray:
            line = skipped + rows.count("\n", 0, start) + 1
            raise InputError(
                f"{path}, line {line}: a cell starts with a quote that it doesn't close, and would "
                'take in the next rows too: close its quote, and write any quote within it as ""'
            )


def _cells_of_many_lines(rows: str, separator: str) -> Iterator[re.Match[str]]:
    edge = f"[{re.escape(separator)}\n]"
    opening = rf'"(?:(?<=\A")|(?<={edge}")|(?<={edge} "))'
    cells = re.finditer(rf'{opening}(?:[^"]++|"")*+("?)', rows)
    return (cell for cell in cells if "\n" in cell[0] or not cell[1])


def _values_by_column(rows: str, separator: str, width: int) -> list[set[str]]:
    """Of the lines that have no quote."""
    lines = (line for line in rows.split("\n") if '"' not in line)
    cells = (line.split(separator) for line in lines if line.count(separator) == width - 1)
    return [set(map(_kind, column)) for column in zip(*cells, strict=True)] or [set()] * width


def _is_row(cells: Sequence[str], columns: Sequence[set[str]]) -> bool:
    pairs = zip(map(_kind, cells), columns, strict=True)
    return any(kind in column for kind, column in pairs if kind)


def _kind(cell: str) -> str:
    return "a number" if NUMBER.fullmatch(cell.strip().lower()[:40]) else cell.strip()
