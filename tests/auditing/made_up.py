from byzlab.auditing.jobs import Attempt
from byzlab.sweeps.cell_results import CellResult


def play(plan, summary_of):
    """A plan's result and its jobs, if each run has this summary, or crashes with this text."""
    asked, runs = [], None
    while True:
        try:
            jobs = plan.send(runs)
        except StopIteration as end:
            return end.value, asked
        asked += jobs
        runs = [_attempt(job, summary_of(job)) for job in jobs]


def _attempt(job, summary):
    run = Attempt(*job[:3], CellResult("finished"), object())
    if isinstance(summary, str):
        vars(run).update(error=summary, summary={"attack_sees": "ALL_UPDATES"})
    else:
        vars(run).update(error=None, summary=summary)
    return run
