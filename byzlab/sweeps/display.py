"""What a sweep shows in the terminal: a line for each cell, a bar, and a closing count."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from byzlab.config.case_names import names_in
from byzlab.config.composition import SweepCell
from byzlab.sweeps.cell_results import CellResult

_WARNINGS_SHOWN = 5


class SweepDisplay:
    def __init__(self, cells: Sequence[SweepCell]) -> None:
        self._cells = cells
        self._shared = set.intersection(*(set(cell.overrides) for cell in cells))
        self.endings: dict[int, CellResult] = {}
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._bar = Progress(
            TextColumn("cells"),
            MofNCompleteColumn(),
            BarColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.description}"),
            console=self._console,
            transient=True,
            speed_estimate_period=3600,
            disable=not (cells[0].config["progress"] and self._console.is_terminal),
        )
        self._task = self._bar.add_task("", total=len(cells))

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        counts = Counter(ending.status for _, ending in sorted(self.endings.items()))
        counts["left to run"] = len(self._cells) - len(self.endings)
        line = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
        if stored := sum(ending.reused for ending in self.endings.values()):
            line += f" ({stored} already stored)"
        noun = "cell" if len(self._cells) == 1 else "cells"
        self._console.print(
            f"{len(self._cells)} {noun} in {self._cells[0].config['results_dir']}: {line}"
        )
        errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        doubtful = [(n, ending) for n, ending in sorted(self.endings.items()) if ending.warnings]
        for number, ending in doubtful[:_WARNINGS_SHOWN]:
            errors.print(f"warning: {self._label(number)}: {'; '.join(ending.warnings)}")
        if len(doubtful) > _WARNINGS_SHOWN:
            errors.print(f"warning: {len(doubtful) - _WARNINGS_SHOWN} more; tables mark them all")
        for number, ending in sorted(self.endings.items()):
            if ending.error:
                errors.print(f"{ending.status}: {self._label(number)}: {ending.error}")

    def round_ended(self, number: int) -> None:
        self._bar.update(self._task, description=f"round {number}")

    def cell_ended(self, number: int, ending: CellResult) -> None:
        self.endings[number] = ending
        if ending.reused:  # Stored cells take no time, and would spoil the estimate.
            self._bar.reset(self._task, completed=len(self.endings))
        else:
            self._bar.update(self._task, advance=1, description="")
        total = str(len(self._cells))
        result = (ending.status == "finished" and ending.score) or ending.status
        line = f"{len(self.endings):>{len(total)}}/{total} {result:>8}  {self._label(number)}"
        self._console.print(line + " (stored)" * ending.reused)

    def _label(self, number: int) -> str:
        """What sets the cell apart from the others."""
        cell = self._cells[number]
        own = [line for line in cell.overrides if line not in self._shared] or cell.overrides
        return shlex.join(own) + "".join(f" ({case.name})" for case in names_in(cell.config))
