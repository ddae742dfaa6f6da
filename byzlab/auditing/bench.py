"""Running an audit's runs. Each is an ordinary one, so what is stored is never run again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from byzlab.auditing.lineup import SEARCH
from byzlab.auditing.setting import Lines, Setting, assembled
from byzlab.errors import InputError
from byzlab.runs.folder import RunFolder
from byzlab.sweeps.endings import Ending, results_dir
from byzlab.sweeps.sweep import check_sweep, run_cells


class Job(NamedTuple):
    setting: Setting
    attack: Lines
    seed: int


@dataclass(frozen=True)
class Run:
    setting: Setting
    attack: Lines
    seed: int
    ending: Ending
    folder: RunFolder | None  # None if it failed

    @cached_property
    def summary(self) -> dict[str, Any]:
        """For a crash, what the settings say of the attack."""
        if self.folder is not None:
            return self.folder.read_summary() or {}
        if not (self.error and self.attack):
            return {}
        with assembled(self.setting.cell(self.attack, self.seed).config) as simulation:
            adversary = simulation.adversary
            rates = {"attack_success": 1.0, "unpoisoned_success": 0.0} if adversary.targeted else {}
            return {"attack_sees": max(g.attack.sees for g in adversary.groups).name, **rates}

    @cached_property
    def error(self) -> str | None:
        """What the defence raised. The search passes over such rows, which would stop a server."""
        if self.folder is None:
            return self.ending.error if self.ending.blame == "server" else None
        rows = self.folder.read_rounds() if self.summary.get("attack_sees") == "DEFENCE" else ()
        return next(filter(None, (r.get("attack", {}).get("defence_error") for r in rows)), None)

    @property
    def has_score(self) -> bool:
        return self.folder is not None or self.error is not None

    @property
    def score(self) -> float:
        """The headline metric, which is infinitely bad for a destroyed model that has none."""
        value = self.summary.get(self.setting.scale.metric)
        return self.setting.scale.destroyed if value is None else float(value)

    @property
    def sign(self) -> int:
        return self.setting.scale.sign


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
    def error(self) -> str | None:
        return next((run.error for run in self.runs if run.error), None)

    @property
    def scores(self) -> list[float]:
        """An attacker that can crash the server on one seed leaves no model on any."""
        scale, scores = self.runs[0].setting.scale, [run.score for run in self.runs]
        worse = min if scale.sign > 0 else max
        return [worse(score, scale.destroyed) for score in scores] if self.error else scores

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def merit(self) -> float:
        """The score, signed so that less is worse."""
        return self.runs[0].sign * self.score

    @property
    def sees(self) -> str:
        return str(self.runs[0].summary["attack_sees"])

    def mean(self, field: str) -> float | None:
        if self.error and field == "attack_success" and any(field in r.summary for r in self.runs):
            return 1.0
        values = [run.summary.get(field) for run in self.runs]
        return None if None in values else fmean(values)  # type: ignore[arg-type]


class Bench:
    """One defence in one federation. `failures` holds the runs that did not end."""

    def __init__(self, setting: Setting, label: str = "") -> None:
        self.setting, self._label = setting, label
        self._runs: dict[tuple[Lines, int], Run] = {}

    @property
    def failures(self) -> list[Run]:
        return [run for run in self._runs.values() if run.folder is None]

    @property
    def runs(self) -> list[Run]:
        return list(self._runs.values())

    def findings(self, stage: str, attacks: Sequence[Lines], seeds: Sequence[int]) -> list[Finding]:
        """Worst first, and of equals the plainest. One that can't be carried out is left out."""
        self._run(stage, [(a, s) for a in attacks for s in seeds if (a, s) not in self._runs])
        by_attack = ([self._runs[attack, seed] for seed in seeds] for attack in attacks)
        scored = ([run for run in runs if run.has_score] for runs in by_attack)
        return sorted(
            (Finding(runs) for runs in scored if runs), key=lambda f: (f.merit, len(f.attack))
        )

    def _run(self, stage: str, wanted: list[tuple[Lines, int]]) -> None:
        wanted = list(dict.fromkeys(wanted))
        runs = run_jobs(self._label + stage, [Job(self.setting, *pair) for pair in wanted])
        self._runs.update(zip(wanted, runs, strict=True))


def run_jobs(stage: str, jobs: Sequence[Job]) -> list[Run]:
    """A run that fails for the machine's sake is tried again, and is never a verdict."""
    runs = _as_one_sweep(stage, jobs)
    for number, run in enumerate(runs):
        if run.ending.blame == "machine":
            [run] = runs[number : number + 1] = _as_one_sweep(stage, [jobs[number]])
        if run.ending.blame in ("machine", "copying"):
            command = run.setting.command(run.attack, [run.seed])
            raise InputError(
                f"there is no verdict, since {run.ending.error}. That was in {command}"
            )
    return runs


def _as_one_sweep(stage: str, jobs: Sequence[Job]) -> list[Run]:
    """With the launcher of the first."""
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
            runs[number] = Run(*jobs[number], ending, folder)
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
