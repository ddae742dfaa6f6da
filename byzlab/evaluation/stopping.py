"""Early stopping."""

import math
from statistics import fmean

from byzlab.config.settings import EarlyStopSettings
from byzlab.core.state import Stateful


class EarlyStopper(Stateful):
    """Follows any number of series of scores, in which higher is better."""

    def __init__(self, settings: EarlyStopSettings, patience: int) -> None:
        self._settings, self._patience = settings, patience

    def has_stalled(self, series: str, score: float) -> bool:
        """Add a score, unless it is NaN. True once `patience` in a row have not improved."""
        if math.isnan(score):
            return False
        best, recent, failures = self.state.get(series, (-math.inf, [], 0))
        bar = fmean(recent) if recent and self._settings.against == "mean" else best
        if score > bar + self._settings.delta:
            best, failures = score, 0
        else:
            failures += 1
        self.state[series] = best, [*recent, score][-self._patience :], failures
        return failures >= self._patience
