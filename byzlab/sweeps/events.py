"""What a launcher tells the sweep about its cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from byzlab.config.composition import Cell
from byzlab.sweeps.callbacks import Callbacks
from byzlab.sweeps.endings import Ending, Report


@dataclass(frozen=True)
class Events:
    cells: Mapping[int, Cell]
    callbacks: Callbacks
    report: Report
    round_ended: Callable[[int], None]

    def started(self, number: int, folder: Path, needed: float = 0) -> None:
        self.callbacks.job_started(number, self.cells[number], folder)

    def ended(self, number: int, ending: Ending) -> None:
        self.callbacks.job_ended(number, self.cells[number], ending)
        self.report(number, ending)
