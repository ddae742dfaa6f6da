"""Limits above what a real experiment needs, so that a mistyped number is refused at once."""

from typing import Any

from byzlab.errors import InputError

MOST_CELLS = 20_000

# By a parameter's name, in whichever of byzlab's parts has it. Each sets a length or a size.
MOST = {
    "rounds": 1_000_000,
    "num_clients": 1_000_000,
    "samples": 1_000_000,
    "max_subsets": 100_000_000,
    "steps": 100_000,
    "unlearning_steps": 100_000,
    "copies": 100_000,
    "n_trials": MOST_CELLS,
    "iterations": 100_000,
    "epochs": 10_000,
    "per_client": 10_000,
    "window": 10_000,
    "seeds": 1_000,
    "strata": 1_000,
    "grid": 1_000,
    "refinements": 1_000,
    "variations": 1_000,
    "layers": 1_000,
    "resize": 1_024,
    "image_size": 1_024,
    "rank": 1_024,
    "n_jobs": 1_024,
    "spawn": 256,
}


def check_limit(key: str, value: Any) -> None:
    most = MOST.get(key.rpartition(".")[2])
    if most is not None and isinstance(value, int) and value > most:
        raise InputError(f"{key} = {value:,} is past the limit of {most:,}")


def check_cells(count: int, what: str = "the sweep") -> None:
    if count > MOST_CELLS:
        raise InputError(f"{what} gives more than the limit of {MOST_CELLS:,} cells")
