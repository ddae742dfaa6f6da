"""The table of certified accuracy against the number of attackers."""

from collections.abc import Sequence

from byzlab.report.grouping import differing
from byzlab.report.keys import label_of
from byzlab.report.reading import Run
from byzlab.report.spec import TableSpec
from byzlab.report.tables import SEVERAL_METRICS, Table, build_table

CERTIFIED = "certified_by_attackers"

_MOST_COLUMNS = 8
_TITLE = "Certified accuracy (%) against each number of {}"


def certified_runs(runs: Sequence[Run]) -> list[Run]:
    """Those with a certificate, and with no attack if any has none: it covers every attack."""
    certified = [run for run in runs if CERTIFIED in run.summary]
    return list(filter(_is_peaceful, certified)) or certified


def counted(runs: Sequence[Run]) -> str:
    """Under an attack, a certificate is against those who might join it."""
    return "attackers" if all(map(_is_peaceful, runs)) else "further attackers"


def _is_peaceful(run: Run) -> bool:
    return label_of(run, "attack") == label_of(run, "scenario") == "none"


def attacker_counts(runs: Sequence[Run]) -> range:
    """From 0 to the first number of attackers against which none of them certifies anything."""
    return range(1 + max(sum(map(bool, run.summary[CERTIFIED])) for run in runs))


def certificate_table(runs: Sequence[Run], asked: TableSpec) -> Table:
    counts = attacker_counts(runs)[:-1] or range(1)
    metrics = {f"{CERTIFIED}.{m}": str(m) for m in counts[:: -(-len(counts) // _MOST_COLUMNS)]}
    layout = {"rows": differing(runs) or ["aggregator"], "cols": ["metric"], "metric": [*metrics]}
    plain = {"worst_case": "hide", "against": None, "ranks": False}
    labels = {SEVERAL_METRICS: _TITLE.format(counted(runs))} | metrics | asked.labels
    return build_table(runs, asked.model_copy(update={**layout, **plain, "labels": labels}))
