"""Where a CSV file's table starts, what separates its cells, and what its columns are called."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from byzlab.errors import InputError, unknown

Column = int | str  # a position, from 0 or negative from the end; or a name

UNNAMED = "unnamed_"  # and the place from 1, for a column with an empty header

_SEPARATORS = "\t;,|"  # A tie goes to the first, since a comma may be a decimal mark.
_COMMENT_MARKS = ("#", "|", "%", "@")
HEADER_WITHIN = 50  # lines
_MOST_COLUMNS = 100_000
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?")

_Rows = list[list[str]]


@dataclass(frozen=True)
class Header:
    skipped: int  # the rows above the data
    separator: str
    headings: dict[str, str]  # as written, by key. Without a header, both are positions.


def column_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def find_header(path: Path, content: str, label: Column, has_header: bool, setting: str) -> Header:
    """The first row that names `label`; for a position, the first row of the table."""
    lines = [f"{line}\n" for line in content.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]]
    if max(line.count(mark) for line in lines for mark in _SEPARATORS) >= _MOST_COLUMNS:
        raise InputError(f"{path} has over {_MOST_COLUMNS:,} columns: save it as an .npz file")
    readings = {separator: _rows(lines, separator) for separator in _SEPARATORS}
    separator = max(readings, key=lambda separator: _usual_width(readings[separator])[1])
    rows = readings[separator]
    width, count = _usual_width(rows)
    if not count:
        raise InputError(f"{path} has no columns separated by commas, semicolons, tabs or bars")
    start = next(at for at, row in enumerate(rows) if _is_table_row(row, width))
    if not has_header:
        return Header(start, separator, {str(at): str(at) for at in range(width)})

    naming = [] if isinstance(label, int) else _rows_that_name(column_key(label), readings)
    if naming:
        start, separator = min(naming)
        rows = readings[separator]
    names, is_data = rows[start], _cells_like_data(rows, start)
    keys = list(map(column_key, names))
    if sum(is_data) >= len(names) / 2 and (
        not naming or is_data[keys.index(column_key(f"{label}"))]
    ):
        raise InputError(
            f"{path} seems to lack a header, since row {start + 1} looks like data: set "
            "dataset.header=false and give columns by position, as in dataset.label_column=-1"
        )
    if not naming and isinstance(label, str):
        fullest = max(rows, key=_filled)
        known = list(map(column_key, fullest))[:30]
        raise InputError(f"{path}: {unknown(setting, column_key(label), known)}")
    return Header(start + 1, separator, headings_of(names))


def _rows(lines: Sequence[str], separator: str) -> _Rows:
    rows: _Rows = []
    with suppress(csv.Error):  # With the wrong separator, a wide row is one overlong cell.
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    return rows


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(rows: _Rows) -> tuple[int, int]:
    """The commonest number of cells, and the number of rows that have it."""
    widths = Counter(len(row) for row in rows if _filled(row) > 1)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))


def _is_table_row(row: Sequence[str], width: int) -> bool:
    """Not a title or a comment."""
    return _filled(row) > 1 and (len(row) == width or not row[0].startswith(_COMMENT_MARKS))


def _rows_that_name(key: str, readings: dict[str, _Rows]) -> list[tuple[int, str]]:
    return [
        (at, separator)
        for separator, rows in readings.items()
        for at, row in enumerate(rows)
        if _filled(row) > 1 and key in map(column_key, row)
    ]


def _cells_like_data(rows: _Rows, at: int) -> list[bool]:
    """Which cells of that row are numbers, or occur again in their column."""
    row = rows[at]
    copies = row, [f"\ufeff{row[0]}", *row[1:]]  # as joining files leaves them
    others = [other for other in rows if len(other) == len(row) and other not in copies]
    return [
        cell.strip() not in ("", str(place))  # pandas names columns by their position
        and bool(NUMBER.fullmatch(cell.strip().lower()[:40]) or cell in (o[place] for o in others))
        for place, cell in enumerate(row)
    ]


def headings_of(names: Sequence[str]) -> dict[str, str]:
    """By key. Columns that share a name become `name (1)` and `name (2)`."""
    given = [name.strip() or f"{UNNAMED}{at}" for at, name in enumerate(names, 1)]
    counts, seen = Counter(map(column_key, given)), Counter[str]()
    headings: dict[str, str] = {}
    for name in given:
        heading, key = name, column_key(name)
        while counts[key] > 1 and column_key(heading) in counts:
            seen[key] += 1
            heading = f"{name} ({seen[key]})"
        headings[column_key(heading)] = heading
    return headings
