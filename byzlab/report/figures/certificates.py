"""How much accuracy a vote of groups keeps for certain, as the attackers grow in number."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from byzlab.report.certificates import CERTIFIED, attacker_counts, certified_runs, counted
from byzlab.report.figures.lines import Chart, Line, plot_chart, runs_and_keys
from byzlab.report.grouping import seeds_of_one_setup, split
from byzlab.report.keys import Where
from byzlab.report.loading import Source
from byzlab.report.reading import Run


def certificate(
    source: Source,
    lines: str | Sequence[str] = "aggregator.groups",
    *,
    where: Where | None = None,
    labels: Mapping[str, str] | None = None,
    emphasise: str | Sequence[str] = (),
    log: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Certified accuracy against the number of attackers."""
    runs, keys = runs_and_keys(source, lines, where)
    runs = certified_runs(runs)
    return plot_chart(certificate_chart(runs, keys), runs, keys, where, labels, ax, emphasise, log)


def certificate_chart(runs: Sequence[Run], keys: Sequence[str]) -> Chart:
    runs, lines = [run for run in runs if CERTIFIED in run.summary], {}
    for series, members in split(runs, keys).items():
        counts = np.array(attacker_counts(members))
        curves = 100 * np.array([run.summary[CERTIFIED] for run in seeds_of_one_setup(members)])
        deviation = curves.std(axis=0, ddof=int(len(curves) > 1))
        lines[series] = Line(counts, curves.mean(axis=0)[counts], deviation[counts])
    titles = counted(runs).capitalize(), "Certified accuracy (%)"
    is_sparse = all(len(line.x) <= 25 for line in lines.values())
    return Chart(lines, *titles, True, 1, is_sparse, needs="no run has a certificate by attackers")
