"""What a launcher tells the sweep about its cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from byzlab.config.composition import SweepCell
from byzlab.sweeps.callbacks import Callbacks
from byzlab.sweeps.cell_results import CellResult, Report


@dataclass(frozen=True)
class Events:
    cells: Mapping[int, SweepCell]
    callbacks: Callbacks
    report: Report
    round_ended: Callable[[int], None]

    def started(self, number: int, folder: Path, needed: float = 0) -> None:
        self.callbacks.job_started(number, self.cells[number], folder)

    def ended(self, number: int, ending: CellResult) -> None:
        self.callbacks.job_ended(number, self.cells[number], ending)
        self.report(number, ending)
