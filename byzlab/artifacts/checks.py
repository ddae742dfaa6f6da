"""Checking that a run's files agree with each other."""

from collections import deque

from byzlab.errors import Damaged
from byzlab.report.reading import Run
from byzlab.store.integrity import check_config, check_log

_FROM_LAST_ROUND = "loss", "attack_success"


def check_run(run: Run) -> None:
    """Raise `Damaged` unless its config, log and summary tell one story."""
    summary = run.summary
    if "settings_hash" in summary:
        check_config(run.folder, summary["settings_hash"])
    if run.failed:
        return
    check_log(run.folder, summary)
    for last in deque(run.folder.read_rounds(), maxlen=1) if run.status == "finished" else ():
        for name in {summary["headline"], *_FROM_LAST_ROUND}.intersection(last):
            if summary.get(name) != last[name]:
                raise Damaged(run.folder.summary, f"its {name} is not that of the last round")
