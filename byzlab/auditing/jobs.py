"""Running an audit's runs. Each is an ordinary one, so what is stored is never run again.

A procedure whose next runs depend on its last ones is written as a plan: a generator that yields
the jobs that it needs, and is sent their attempts. Plans can share batches, which keeps cores busy.
"""

import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from byzlab.auditing.setup import AuditSetup, Lines, assembled
from byzlab.errors import InputError
from byzlab.store.folder import RunFolder
from byzlab.sweeps.cell_results import CellResult, results_dir
from byzlab.sweeps.sweep import check_sweep, run_cells

_SLOWEST = "attack=unrolled", "attack=search", "attack=planner"


class Job(NamedTuple):
    setup: AuditSetup
    attack: Lines
    seed: int
    stage: str = ""  # for the progress bar


@dataclass(frozen=True)
class Attempt:
    """A job, and how its run ended."""

    setup: AuditSetup
    attack: Lines
    seed: int
    ending: CellResult
    folder: RunFolder | None  # None if it failed

    @cached_property
    def summary(self) -> dict[str, Any]:
        """For a crash, what the settings say of the attack."""
        if self.folder is not None:
            return self.folder.read_summary() or {}
        if not (self.error and self.attack):
            return {}
        with assembled(self.setup.cell(self.attack, self.seed).config) as simulation:
            adversary = simulation.adversary
            rates = {"attack_success": 1.0, "unpoisoned_success": 0.0} if adversary.targeted else {}
            return {"attack_sees": max(g.attack.sees for g in adversary.groups).name, **rates}

    @cached_property
    def error(self) -> str | None:
        """What the defence raised. The search passes over such rows, which would stop a server."""
        if self.folder is None:
            return self.ending.error if self.ending.blame == "server" else None
        return self.logged("defence_error")

    def logged(self, name: str) -> str | None:
        """The first such text that an attack which sees the defence wrote to its log."""
        if self.folder is None or self.summary.get("attack_sees") != "DEFENCE":
            return None
        notes = (row.get("attack", {}).get(name) for row in self.folder.read_rounds())
        return next(filter(None, notes), None)

    @property
    def has_score(self) -> bool:
        return self.folder is not None or self.error is not None

    @property
    def score(self) -> float:
        """The headline metric, which is infinitely bad for a destroyed model that has none."""
        value = self.summary.get(self.setup.scale.metric)
        return self.setup.scale.destroyed if value is None else float(value)

    @property
    def sign(self) -> int:
        return self.setup.scale.sign


Result = TypeVar("Result")
Plan = Generator[list[Job], list[Attempt], Result]


def together(plans: Iterable[Plan[Result]]) -> Plan[list[Result]]:
    active, results = dict(enumerate(plans)), dict[int, Result]()
    answers: dict[int, list[Attempt]] = {}
    while True:
        wanted = {}
        for number, plan in list(active.items()):
            try:
                wanted[number] = plan.send(answers[number]) if answers else next(plan)
            except StopIteration as end:
                results[number] = end.value
                del active[number]
        if not active:
            return [results[number] for number in sorted(results)]
        runs = iter((yield [job for jobs in wanted.values() for job in jobs]))
        answers = {number: list(islice(runs, len(jobs))) for number, jobs in wanted.items()}


def in_lanes(plans: Iterable[Plan[None]], at_once: int) -> Plan[object]:
    """So many at a time, so that the first ones end early."""
    waiting = iter(plans)

    def lane() -> Plan[None]:
        for plan in waiting:
            yield from plan

    return together(lane() for _ in range(at_once))


def carry_out(plan: Plan[Result], label: str | None = None) -> Result:
    """Without a `label`, the progress bar names each batch's first stage."""
    try:
        jobs = next(plan)
        while True:
            more = ", and more" * any(job.stage != jobs[0].stage for job in jobs)
            jobs = plan.send(run_jobs(label or jobs[0].stage + more, jobs))
    except StopIteration as end:
        result: Result = end.value
        return result


def run_jobs(stage: str, jobs: Sequence[Job]) -> list[Attempt]:
    """A run that fails for the machine's sake is tried again, and is never a verdict."""
    runs = _as_one_sweep(stage, jobs)
    for number, run in enumerate(runs):
        if run.ending.blame == "machine":
            [run] = runs[number : number + 1] = _as_one_sweep(stage, [jobs[number]])
        if run.ending.blame in ("machine", "copying"):
            command = run.setup.command(run.attack, [run.seed])
            raise InputError(
                f"there is no verdict, since {run.ending.error}. That was in {command}"
            )
    return runs


def _as_one_sweep(stage: str, jobs: Sequence[Job]) -> list[Attempt]:
    """With the launcher of the first."""
    if not jobs:
        return []
    setup, runs = jobs[0].setup, dict[int, Attempt]()
    shows = setup.cell((), setup.seeds[0]).config["progress"]
    with _progress(stage, len(jobs), shows) as bar:
        order = sorted(range(len(jobs)), key=lambda number: _quickness(jobs[number]))
        jobs = [jobs[number] for number in order]
        cells = [job.setup.cell(job.attack, job.seed) for job in jobs]
        hydra = setup.hydra()
        check_sweep(cells, hydra)

        def note(number: int, ending: CellResult) -> None:
            path = ending.folder and results_dir(cells[number].config) / ending.folder
            folder = RunFolder(path) if path else None
            runs[order[number]] = Attempt(*jobs[number][:3], ending, folder)
            bar.advance(bar.task_ids[0])

        with redirect_stdout(sys.stderr):  # Ray prints its news there, where a table may be due.
            run_cells(cells, hydra, note)
    return [runs[number] for number in range(len(jobs))]


def _quickness(job: Job) -> list[bool]:
    """Slow runs go first, so that the other cores don't wait for one at the end of a batch."""
    return [not "".join(job.attack).startswith(slow) for slow in _SLOWEST]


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
