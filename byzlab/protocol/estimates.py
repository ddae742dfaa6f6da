"""A row for every participant in every round, for rules that must not see the cohort alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from byzlab.core.layout import ModelState
from byzlab.core.updates import Updates

_COLUMNS = "sizes", "multipliers", "losses"


class Estimates:
    """An absent client's row is its last finite one if the server `keeps` those, and else zero.

    Its `staleness` is the number of rounds since it replied, or since the run began. One that has
    never replied has no row, unless the rule asks for `everyone`.
    """

    def __init__(self, participants: Sequence[int], keeps: bool, everyone: bool) -> None:
        self._ids, self._keeps = np.array(sorted(participants)), keeps
        self._is_listed = self._at_first = np.full(len(self._ids), everyone)
        self._latest: Updates | None = None  # Its tensors are never changed in place.

    def completed(self, cohort: Updates, model: ModelState) -> Updates:
        is_listed = self._is_listed | np.isin(self._ids, cohort.ids)
        return self._merged(cohort, model).take(np.flatnonzero(is_listed))

    def _merged(self, cohort: Updates, model: ModelState) -> Updates:
        if len(cohort) == len(self._ids):
            return cohort
        if self._latest is None:
            sizes = cohort.sizes[np.isfinite(cohort.sizes)]
            typical = np.full(len(self._ids), np.median(sizes) if len(sizes) else 1)
            everyone = Updates.blank(self._ids.tolist(), model, typical)
        else:
            everyone = self._latest.copy()
        if self._latest is None or not self._keeps:
            everyone.deltas.zero_()
        rows = np.searchsorted(self._ids, cohort.ids)
        index = torch.from_numpy(rows).to(cohort.deltas.device)
        everyone.deltas[index] = cohort.deltas
        for name, values in everyone.buffers.items():
            values[index] = cohort.buffers[name]
        everyone.staleness[:], everyone.samples[:] = everyone.staleness + 1, 0
        for name in (*_COLUMNS, "staleness", "samples"):
            getattr(everyone, name)[rows] = getattr(cohort, name)
        return everyone

    def record(self, cohort: Updates, model: ModelState) -> None:
        sound = cohort.take(np.flatnonzero(cohort.well_formed()))
        everyone = self._merged(sound, model)
        self._is_listed = self._is_listed | np.isin(self._ids, sound.ids)
        self._latest = everyone.copy() if everyone is cohort else everyone

    def state_dict(self) -> dict[str, Any]:
        if self._latest is None:
            return {}
        return {"rows": dict(vars(self._latest)), "is_listed": self._is_listed}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._latest = Updates(**state["rows"]) if state else None
        self._is_listed = state.get("is_listed", self._at_first)
