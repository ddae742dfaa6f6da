"""How fast each client computes and communicates, for the simulated clock."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from byzlab.config.ranges import NonNegative, Positive
from byzlab.errors import InputError

_COLUMNS = ("client", "seconds_per_sample", "bandwidth")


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
    """A table with a row for each client. Rows for further clients are left unused."""
    try:
        clients, seconds, bandwidth = _read_table(Path(path).expanduser())
    except InputError as error:  # A dataset's settings, which it may advise, don't apply here.
        cause = str(error).partition(": set dataset.")[0]
        raise InputError(f"{cause}. Give plain numbers under {', '.join(_COLUMNS)}") from error
    row_of = {int(client): row for row, client in enumerate(clients)}
    if absent := [client for client in range(num_clients) if client not in row_of]:
        raise InputError(f"{path} has no row for client {absent[0]}: ids run from 0")
    rows = [row_of[client] for client in range(num_clients)]
    return Resources(seconds[rows], bandwidth[rows], from_file=True)


def _read_table(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from byzlab.data.columns import read_numbers  # These load pandas, which few runs need.
    from byzlab.data.formats import open_table
    from byzlab.data.sheets import Dialect

    sheet = open_table(path, _COLUMNS[0], Dialect("utf-8", None, True, [""]), "column")
    spelt = {re.sub(r"[ _-]+", "_", key): key for key in sheet.header.headings}
    columns = [sheet.key(spelt.get(name, name)) for name in _COLUMNS]
    sheet.settle(columns, set(sheet.header.headings) - set(columns), targets=columns)
    clients, seconds, bandwidth = (read_numbers(sheet, name, is_label=True) for name in columns)
    is_repeated = ~np.isin(np.arange(len(clients)), np.unique(clients, return_index=True)[1])
    faults = [
        (is_repeated | (clients % 1 != 0), "a whole number, listed once"),
        (~(seconds >= 0), "0 or more"),
        (~(bandwidth > 0), "above 0"),
    ]
    for column, (is_faulty, wanted) in zip(columns, faults, strict=True):
        if is_faulty.any():
            raise sheet.error(column, is_faulty, f", and must be {wanted}")
    return clients, seconds, bandwidth
