"""The sign-flip test: whether an update opposes past aggregates and its client's past updates."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ..kernels.distances import cosines
from .usual_range import UsualRange


class Orientation:
    """One round's unit updates, against the course (the sum of past aggregates) and the profiles.

    A profile is a fading sum of a client's unit updates, each times its cosine with the course.
    That product is the same for an update and its negation, so a profile points the honest way
    whenever, and however often, its client has flipped.
    """

    def __init__(
        self,
        ids: list[int],
        units: Tensor,
        course: Tensor,
        profiles: dict[int, Tensor],
        deviations: float,
    ) -> None:
        self._ids, self._profiles = ids, profiles
        self._deviations = deviations
        self._alignments = cosines(units, course)
        self._known = np.array([client in profiles for client in ids])
        self.habits = np.zeros(len(ids))  # each row's cosine with its client's profile
        if pairs := [(units[row], profiles[ids[row]]) for row in np.flatnonzero(self._known)]:
            found = torch.stack([x for unit, own in pairs for x in (unit @ own, own.norm())])
            products, norms = np.reshape(found.tolist(), (-1, 2)).T
            self.habits[self._known] = products / np.where(norms == 0, 1, norms)

    def flipped(self, trusted: np.ndarray) -> np.ndarray:
        """A newcomer has no profile, so it is compared with the others' alignments alone."""
        opposition = -(self._alignments + self.habits)
        regulars = UsualRange.of(opposition[trusted & self._known], self._deviations)
        newcomers = UsualRange.of(-self._alignments[trusted], self._deviations)
        return np.where(self._known, regulars.mirrored(opposition), newcomers.mirrored(opposition))

    def extend_profiles(
        self, units: Iterable[Tensor], memory: float, kept: np.ndarray, trusted: np.ndarray
    ) -> None:
        """The unit rows become the profiles."""
        # Near convergence honest alignments straddle zero, and would turn a profile round.
        usual = UsualRange.of(-self._alignments[trusted], self._deviations)
        shares = self._alignments + kept * np.clip(usual.centre + usual.reach, 0, 1)
        for client, unit, share in zip(self._ids, units, shares.tolist(), strict=True):
            profile = unit.mul_(share)
            if client in self._profiles:
                profile.add_(self._profiles[client], alpha=memory)
            self._profiles[client] = profile
