"""How fast each client computes and communicates, for the simulated clock."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from byzlab.config.ranges import NonNegative, Positive
from byzlab.errors import InputError

_COLUMNS = ("client", "seconds_per_sample", "bandwidth")
_MAX_FILE_BYTES = 64 << 20


@dataclass(frozen=True)
class Resources:
    """One value per client."""

    seconds_per_sample: np.ndarray
    bandwidth: np.ndarray  # bytes a second
    from_file: bool = False  # if so, the config alone doesn't say what the values are


def equal(num_clients: int, seconds_per_sample: NonNegative, bandwidth: Positive) -> Resources:
    return Resources(np.full(num_clients, seconds_per_sample), np.full(num_clients, bandwidth))


def lognormal(
    num_clients: int,
    rng: np.random.Generator,
    seconds_per_sample: NonNegative,
    bandwidth: Positive,
    sigma: NonNegative,
) -> Resources:
    """Each value is its median times exp(sigma z), for an independent standard normal z."""
    if sigma > 10:
        raise InputError(f"resources.sigma is a deviation of logarithms: {sigma} is more than 10")
    factors = rng.lognormal(0, sigma, (num_clients, 2))
    return Resources(seconds_per_sample * factors[:, 0], bandwidth * factors[:, 1])


def from_file(num_clients: int, path: str) -> Resources:
    """A CSV file with a row for each client. Rows for further clients are left unused."""
    table = _read_table(Path(path).expanduser())
    if absent := [client for client in range(num_clients) if client not in table]:
        raise InputError(f"{path} has no row for client {absent[0]}: ids run from 0")
    values = np.array([table[client] for client in range(num_clients)])
    return Resources(values[:, 0], values[:, 1], from_file=True)


def _read_table(path: Path) -> dict[int, tuple[float, float]]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {_MAX_FILE_BYTES >> 20} MiB")
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"resources.path: cannot read {path} as UTF-8 text: {error}") from error
    header, separator, columns = _find_header(path, lines)
    table: dict[int, tuple[float, float]] = {}
    for number, line in enumerate(lines[header + 1 :], header + 2):
        cells = _cells(line, separator)
        if not any(cells) or cells[0].startswith("#") or line == lines[header]:
            continue
        where = f"{path}, line {number}"
        if len(cells) <= max(columns) or any(cells[len(_cells(lines[header], separator)) :]):
            raise InputError(f"{where} doesn't have the header's columns")
        client, seconds, bandwidth = (_number(cells[at], separator, where) for at in columns)
        if not client.is_integer() or client in table:
            raise InputError(f"{where}: client {client:g} must be a whole number, listed once")
        if bandwidth == 0:
            raise InputError(f"{where}: bandwidth must be above 0")
        table[int(client)] = seconds, bandwidth
    return table


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[int]]:
    """The header's line, the separator, and where each of our columns is."""
    for at, line in enumerate(lines[:50]):
        for separator in ",;\t|":
            names = [re.sub(r"[\s_-]+", "_", cell.lower()) for cell in _cells(line, separator)]
            if all(names.count(name) == 1 for name in _COLUMNS):
                return at, separator, [names.index(name) for name in _COLUMNS]
    raise InputError(f"{path} needs a header that names each of {', '.join(_COLUMNS)} once")


def _cells(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"), [])
    except csv.Error:  # a cell past the reader's limit, which is no name or number
        return [line]
    return [cell.strip() for cell in row]


def _number(cell: str, separator: str, where: str) -> float:
    # A comma is a decimal one, except in the likes of 1,250, where it may mark thousands.
    # So may the point in 1.250, in the countries whose files are separated by semicolons.
    marks = "[,.]" if separator == ";" else ","
    is_ambiguous = re.fullmatch(rf"[1-9]\d{{0,2}}{marks}\d{{3}}", cell)
    try:
        value = np.nan if is_ambiguous else float(cell.replace(",", "."))
    except ValueError:
        value = np.nan
    if not 0 <= value < np.inf:
        raise InputError(f"{where}: '{cell[:40]}' is not a number from 0 up, like 0.02 or 1250000")
    return value
