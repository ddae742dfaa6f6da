"""Limits above what a real experiment needs, so that a slip of a few zeros is refused at once."""

from typing import Any

from byzlab.errors import InputError

MOST_CELLS = 20_000

# By a parameter's name, in whichever of byzlab's parts has it. Each sets a loop's length.
MOST = {
    "rounds": 1_000_000,
    "num_clients": 1_000_000,
    "steps": 100_000,
    "iterations": 100_000,
    "epochs": 10_000,
    "per_client": 10_000,
    "window": 10_000,
    "grid": 1_000,
    "refinements": 1_000,
    "layers": 1_000,
    "resize": 1_024,
    "spawn": 256,
}


def check_limit(key: str, value: Any) -> None:
    most = MOST.get(key.rpartition(".")[2])
    if most is not None and isinstance(value, int) and value > most:
        raise InputError(f"{key} = {value:,} is past the limit of {most:,}")


def check_cells(count: int, what: str = "the sweep") -> None:
    if count > MOST_CELLS:
        raise InputError(f"{what} gives more than the limit of {MOST_CELLS:,} cells")
