"""Running an audit's runs. Each is an ordinary one, so what is stored is never run again."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from byzlab.auditing.lineup import SEARCH
from byzlab.auditing.setting import Lines, Setting
from byzlab.runs.folder import RunFolder, headline_of
from byzlab.sweeps.endings import Ending, results_dir
from byzlab.sweeps.sweep import check_sweep, run_cells


class Job(NamedTuple):
    setting: Setting
    attack: Lines
    seed: int


@dataclass(frozen=True)
class Run:
    attack: Lines
    seed: int
    ending: Ending
    folder: RunFolder | None  # None if it failed

    @cached_property
    def summary(self) -> dict[str, Any]:
        return (self.folder and self.folder.read_summary()) or {}

    @property
    def score(self) -> float:
        """The headline metric, which is infinitely bad for a diverged model that has none."""
        value = self.summary[headline_of(self.summary)]
        return -self.sign * math.inf if value is None else float(value)

    @property
    def sign(self) -> int:
        return 1 if self.summary.get("higher_is_better", True) else -1


@dataclass(frozen=True)
class Finding:
    """One attack's runs, over one or more seeds."""

    runs: Sequence[Run]

    @property
    def attack(self) -> Lines:
        return self.runs[0].attack

    @property
    def name(self) -> str:
        return " ".join(self.attack).removeprefix("attack=") or "none"

    @property
    def is_search(self) -> bool:
        return self.attack[:1] == SEARCH

    @property
    def score(self) -> float:
        return fmean(run.score for run in self.runs)

    @property
    def merit(self) -> float:
        """The score, signed so that less is worse."""
        return self.runs[0].sign * self.score

    @property
    def sees(self) -> str:
        return str(self.runs[0].summary["attack_sees"])

    def mean(self, field: str) -> float | None:
        values = [run.summary.get(field) for run in self.runs]
        return None if None in values else fmean(values)  # type: ignore[arg-type]


class Bench:
    """One defence in one federation. `failures` holds the runs that gave no score."""

    def __init__(self, setting: Setting, label: str = "") -> None:
        self.setting, self._label = setting, label
        self._runs: dict[tuple[Lines, int], Run] = {}

    @property
    def failures(self) -> list[Run]:
        return [run for run in self._runs.values() if run.folder is None]

    def findings(self, stage: str, attacks: Sequence[Lines], seeds: Sequence[int]) -> list[Finding]:
        """Worst first, and of equals the plainest. One that fails on every seed is left out."""
        self._run(stage, [(a, s) for a in attacks for s in seeds if (a, s) not in self._runs])
        by_attack = ([self._runs[attack, seed] for seed in seeds] for attack in attacks)
        scored = ([run for run in runs if run.folder is not None] for runs in by_attack)
        return sorted(
            (Finding(runs) for runs in scored if runs), key=lambda f: (f.merit, len(f.attack))
        )

    def _run(self, stage: str, wanted: list[tuple[Lines, int]]) -> None:
        wanted = list(dict.fromkeys(wanted))
        runs = run_jobs(self._label + stage, [Job(self.setting, *pair) for pair in wanted])
        self._runs.update(zip(wanted, runs, strict=True))


def run_jobs(stage: str, jobs: Sequence[Job]) -> list[Run]:
    """As one sweep, with the launcher of the first."""
    if not jobs:
        return []
    setting, runs = jobs[0].setting, dict[int, Run]()
    shows = setting.cell((), setting.seeds[0]).config["progress"]
    with _progress(stage, len(jobs), shows) as bar:
        cells = [job.setting.cell(job.attack, job.seed) for job in jobs]
        hydra = setting.hydra()
        check_sweep(cells, hydra)

        def note(number: int, ending: Ending) -> None:
            path = ending.folder and results_dir(cells[number].config) / ending.folder
            folder = RunFolder(path) if path else None
            runs[number] = Run(jobs[number].attack, jobs[number].seed, ending, folder)
            bar.advance(bar.task_ids[0])

        run_cells(cells, hydra, note)
    return [runs[number] for number in range(len(jobs))]


@contextmanager
def _progress(stage: str, total: int, shows: bool) -> Iterator[Progress]:
    console = Console(stderr=True, markup=False, highlight=False)
    if shows and not console.is_terminal:
        console.print(f"{stage}: {total} run{'s' * (total > 1)}")
    columns = TextColumn("{task.description}", markup=False), MofNCompleteColumn(), BarColumn()
    is_live = shows and console.is_terminal
    bar = Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=not is_live
    )
    bar.add_task(stage, total=total)
    with bar if is_live else nullcontext():
        yield bar
