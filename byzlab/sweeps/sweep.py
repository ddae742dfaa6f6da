"""A batch of cells: report what is stored, and launch the rest."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from byzlab.config.components import build
from byzlab.config.composition import SweepCell
from byzlab.config.startup import quick_imports
from byzlab.errors import InputError
from byzlab.store.tracking import require_trackers
from byzlab.sweeps.callbacks import Callbacks
from byzlab.sweeps.cell_results import Report, results_dir, stored_ending
from byzlab.sweeps.events import Events


def run_cells(
    cells: Sequence[SweepCell],
    hydra: DictConfig,
    report: Report,
    round_ended: Callable[[int], None] = lambda _: None,
    callbacks: Callbacks | None = None,
) -> None:
    """Call `report` with each cell's number as it ends, under the `hydra` node's launcher."""
    missing = {}
    for number, cell in enumerate(cells):
        if ending := stored_ending(cell.config):
            report(number, ending)
        else:
            missing[number] = cell
    if missing:
        _launch(Events(missing, callbacks or Callbacks(hydra), report, round_ended), hydra)


def _launch(events: Events, hydra: DictConfig) -> None:
    with quick_imports():  # Only now is torch needed.
        from byzlab.sweeps.cells import run_in_turn

    target = hydra.launcher["_target_"]
    # A launcher needs to write there, but stored results can still be found without one.
    is_read_only = not os.access(results_dir(next(iter(events.cells.values())).config), os.W_OK)
    if target.endswith(".BasicLauncher") or is_read_only:
        run_in_turn(events)
    elif target.startswith("byzlab."):
        node: Any = OmegaConf.to_container(hydra.launcher, resolve=True)
        build(node, "hydra.launcher", events=events)
    else:
        from byzlab.sweeps.launching import launch

        launch(events, hydra)


def check_sweep(cells: Sequence[SweepCell], hydra: DictConfig) -> None:
    """Refuse settings that would make every cell fail."""
    for cell in cells:
        require_trackers(cell.config)
    try:
        results_dir(cells[0].config).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write under results_dir: {error}") from error
