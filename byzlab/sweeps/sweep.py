"""A whole sweep: report what is stored, run the rest, and list what failed."""

import os
from collections.abc import Callable, Sequence

from omegaconf import DictConfig

from byzlab.config.composition import Cell
from byzlab.errors import InputError
from byzlab.runs.runner import Observer
from byzlab.runs.tensorboard import require_tensorboard
from byzlab.sweeps.cells import Ending, results_dir, run_cell, stored_ending
from byzlab.sweeps.display import SweepDisplay
from byzlab.sweeps.launching import launch


def run_sweep(cells: Sequence[Cell], hydra: DictConfig) -> bool:
    """Run the cells with the launcher of the `hydra` node; False if any failed, or none ran."""
    check_sweep(cells, hydra)
    with SweepDisplay(cells) as display:
        run_cells(cells, hydra, display.cell_ended, [display.round_ended])
    statuses = [ending.status for ending in display.failures.values()]
    return "failed" not in statuses and len(statuses) < len(cells)


def run_cells(
    cells: Sequence[Cell],
    hydra: DictConfig,
    report: Callable[[int, Ending], None],
    observers: Sequence[Observer] = (),
) -> None:
    """Call `report` with each cell's number as it ends. `observers` see this process's rounds."""
    missing = {}
    for number, cell in enumerate(cells):
        if ending := stored_ending(cell.config):
            report(number, ending)
        else:
            missing[number] = cell
    if hydra.runtime.choices["hydra/launcher"] == "basic" or _is_read_only(cells[0]):
        for number, cell in missing.items():
            report(number, run_cell(cell.config, observers))
    elif missing:
        launch(missing, hydra, report)


def _is_read_only(cell: Cell) -> bool:
    """A launcher needs to write there, but stored results can still be found without one."""
    return not os.access(results_dir(cell.config), os.W_OK)


def check_sweep(cells: Sequence[Cell], hydra: DictConfig) -> None:
    """Refuse what would fail in every cell alike."""
    if not hydra.sweeper["_target_"].endswith(".BasicSweeper"):
        raise InputError("byzlab sweeps grids only, so hydra/sweeper must be basic")
    if any(cell.config["tensorboard"] for cell in cells):
        require_tensorboard()
    try:
        results_dir(cells[0].config).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write under results_dir: {error}") from error
