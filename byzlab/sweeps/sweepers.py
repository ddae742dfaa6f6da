"""A command's sweep, under the sweeper that it names: the grid, Optuna, or a plug-in."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.experimental.callback import Callback
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from byzlab.config.components import build
from byzlab.config.composition import Composer, SweepCell, is_grid
from byzlab.errors import InputError, describe
from byzlab.sweeps.callbacks import Callbacks, job_return
from byzlab.sweeps.cell_results import CellResult, new_sweep_folder
from byzlab.sweeps.display import SweepDisplay
from byzlab.sweeps.sweep import check_sweep, run_cells

logger = logging.getLogger(__name__)

_RELAY = {"_target_": "hydra_plugins.byzlab_relay.Relay"}


class Sweep:
    """A sweeper's task. Whichever cells it chooses, stored ones are skipped and others resumed."""

    def __init__(self, composer: Composer, hydra: DictConfig) -> None:
        self.composer, self._hydra = composer, hydra
        self.callbacks = Callbacks(hydra)
        self._statuses: set[str] = set()

    @property
    def went_well(self) -> bool:
        return "failed" not in self._statuses and bool(self._statuses - {"illegal"})

    def run(self, cells: Sequence[SweepCell], is_shown: bool = True) -> list[CellResult]:
        check_sweep(cells, self._hydra)
        endings: dict[int, CellResult] = {}
        if is_shown:
            with SweepDisplay(cells) as display:
                run_cells(
                    cells, self._hydra, display.cell_ended, display.round_ended, self.callbacks
                )
            endings = display.endings
        else:
            run_cells(cells, self._hydra, endings.__setitem__, callbacks=self.callbacks)
        self._statuses.update(ending.status for ending in endings.values())
        return [endings[number] for number in range(len(cells))]

    def launch(self, jobs: Sequence[Sequence[str]]) -> list[JobReturn]:
        """Run the jobs that a plug-in sweeper passes to its launcher."""
        cells = [SweepCell(lines, self.composer.retyped(lines).single()) for lines in jobs]
        return list(map(job_return, cells, self.run(cells)))


class OwnSweeper(Sweeper):
    """A sweeper that works on composed cells, since overrides alone can't express every grid."""

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self.hydra_context, self.config = hydra_context, config
        self._task: Sweep = task_function


class GridSweeper(OwnSweeper):
    """Replaces Hydra's basic sweeper, which has no cases and stops at the first failure."""

    def sweep(self, arguments: list[str]) -> None:
        self._task.run(self._task.composer.retyped(arguments).sweep())


def run_sweep(composer: Composer, hydra: DictConfig) -> bool:
    """False if a cell failed, or none was legal."""
    sweep, config = Sweep(composer, hydra), composer.frame(hydra)
    config.hydra.mode = RunMode.MULTIRUN
    arguments = [str(o.input_line) for o in composer.typed if not o.is_hydra_override()]
    config.hydra.overrides.task, config.hydra.launcher = arguments, _RELAY
    context = HydraContext(composer.loader, Callback())  # type: ignore[arg-type]
    is_plug_in = not is_grid(hydra.sweeper) and not hydra.sweeper["_target_"].startswith("byzlab.")
    needs_folder = is_plug_in or hydra.callbacks
    with _own_folder(config) if needs_folder else nullcontext(), sweep.callbacks.sweep(config):
        if is_plug_in:
            _run_plug_in(context, sweep, config, arguments)
        else:
            node: Any = OmegaConf.to_container(hydra.sweeper, resolve=True)
            sweeper = GridSweeper() if is_grid(node) else build(node, "hydra.sweeper")
            sweeper.setup(hydra_context=context, task_function=sweep, config=config)
            sweeper.sweep(arguments)
    return sweep.went_well


@contextmanager
def _own_folder(config: Any) -> Iterator[None]:
    """As `hydra.sweep.dir`, where plug-ins and callbacks leave their files."""
    config.hydra.sweep.dir = str(folder := new_sweep_folder(config))
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"cannot write under results_dir: {error}") from error
    try:
        yield
    finally:
        if any(folder.iterdir()):
            logger.info("the sweeper's and callbacks' files are in %s", folder)
        else:
            folder.rmdir()


def _run_plug_in(context: HydraContext, sweep: Any, config: DictConfig, lines: list[str]) -> None:
    logging.getLogger("hydra_plugins").setLevel(logging.INFO)  # They print their results so.
    try:
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=sweep, config=config
        )
        sweeper.sweep(lines)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the sweeper gave up: {describe(error)}") from error
