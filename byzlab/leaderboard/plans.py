"""Procedures whose next runs depend on their last ones, merged so that batches stay large.

A plan is a generator: it yields the jobs that it needs, and is sent their runs.
"""

from collections.abc import Generator, Iterable
from itertools import islice
from typing import TypeVar

from byzlab.auditing.bench import Job, Run, run_jobs

Result = TypeVar("Result")
Plan = Generator[list[Job], list[Run], Result]


def together(plans: Iterable[Plan[Result]]) -> Plan[list[Result]]:
    active, results = dict(enumerate(plans)), dict[int, Result]()
    answers: dict[int, list[Run]] = {}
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


def carry_out(plans: Iterable[Plan[None]], at_once: int, label: str) -> None:
    waiting = iter(plans)

    def lane() -> Plan[None]:
        for plan in waiting:
            yield from plan

    whole = together(lane() for _ in range(at_once))
    jobs = next(whole, None)
    while jobs is not None:
        runs = run_jobs(label, jobs)
        try:
            jobs = whole.send(runs)
        except StopIteration:
            return
