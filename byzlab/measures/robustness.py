"""The empirical robustness coefficient.

Allouah et al., "Fixing by Mixing", AISTATS 2023, Definition 2 and Figure 2.
"""

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from byzlab.measures.base import Fields, Measure, Rows
from byzlab.protocol.plan import RoundReport

if TYPE_CHECKING:
    from server import Server

FIELD = "robustness_coefficient"


class Robustness(Measure):
    """It needs a server whose plan `keeps_updates`."""

    @staticmethod
    def suits(server: "Server") -> bool:
        return not (server.collection.hides_updates or server.model.is_ensemble)

    def after_round(self, report: RoundReport) -> Fields:
        if report.outcome is None:
            return {}
        is_honest = self.run.honest_rows(report) & report.updates.well_formed()
        rows = [report.updates.deltas[row] for row in np.flatnonzero(is_honest)]
        found = coefficient(report.outcome.delta, rows) if rows else np.nan
        return {FIELD: found} if np.isfinite(found) else {}

    def summarise(self, rows: Rows) -> Fields:
        return {FIELD: max((row[FIELD] for row in rows if FIELD in row), default=None)}


def coefficient(delta: Tensor, honest: list[Tensor]) -> float:
    """The squared distance from the honest mean, over the honest rows' mean squared distance."""
    mean = sum((row.double() for row in honest[1:]), honest[0].double()) / len(honest)
    variance = float(sum((row - mean).square().sum() for row in honest)) / len(honest)
    return float((delta - mean).square().sum()) / variance if variance else np.nan
