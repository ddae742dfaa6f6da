"""Attacks tailored to Krum and to the trimmed mean, with full or partial knowledge.

Fang, Cao, Jia and Gong, "Local Model Poisoning Attacks to Byzantine-Robust Federated Learning",
USENIX Security 2020.
"""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import AtLeastOne, Positive

from ..aggregators.kernels.distances import cosines, row_norms, squared_distances
from .base import Attack, Sees, View
from .support.knowledge import FullKnowledge, PartialKnowledge


class FangKrum(FullKnowledge):
    """Sends -lambda * sign(g), halving lambda from an upper bound until Krum picks it.

    g is the honest row that Krum would pick, or with `against` = mean their mean. It assumes Krum,
    whatever the defence is, and gives up once lambda is below `threshold`.
    """

    def __init__(
        self, threshold: Positive = 1e-5, against: Literal["krum", "mean"] = "krum"
    ) -> None:
        self.threshold, self.against = threshold, against

    def craft(self, view: View) -> Tensor:
        rows = self._known_rows(view)
        among = squared_distances(rows)
        push = -self._unattacked_step(view, rows, among).sign()
        if not push.any():
            return push
        scale = view.log["lambda"] = self._lambda(rows, among, push, len(view.ids))
        return scale * push

    def _unattacked_step(self, view: View, rows: Tensor, among: np.ndarray) -> Tensor:
        if self.against == "mean":
            return self._known_moments(view)[0]
        return rows[_nearest_sums(among, max(1, len(rows) - 2)).argmin()]

    def _lambda(self, honest: Tensor, among: np.ndarray, push: Tensor, attackers: int) -> float:
        norms = row_norms(honest)
        length = math.sqrt(int(push.count_nonzero()))
        along = cosines(honest, push) * norms
        neighbours = max(1, len(honest) - 2)  # Krum's n - f - 2

        tightest = _nearest_sums(np.sqrt(among), neighbours).min()
        bound = tightest / max(1, len(honest) - attackers - 1) + norms.max()
        scale = float(bound) / math.sqrt(len(push))
        squared = np.pad(among, (0, attackers))
        while self.threshold <= scale < math.inf:
            to_honest = norms**2 - 2 * scale * length * along + (scale * length) ** 2
            squared[len(honest) :, : len(honest)] = to_honest
            squared[: len(honest), len(honest) :] = to_honest[:, None]
            if _nearest_sums(squared, neighbours).argmin() >= len(honest):
                break
            scale /= 2
        return scale


class FangKrumPartial(PartialKnowledge, FangKrum):
    """The Krum attack, simulated on the attackers' own updates.

    It pushes against their mean, and adds crafted copies until Krum picks one.
    """

    def __init__(self, threshold: Positive = 1e-5) -> None:
        super().__init__(threshold, against="mean")

    def _lambda(self, honest: Tensor, among: np.ndarray, push: Tensor, attackers: int) -> float:
        for copies in range(1, attackers + 1):
            if (scale := super()._lambda(honest, among, push, copies)) >= self.threshold:
                break
        return scale


def _nearest_sums(distances: np.ndarray, neighbours: int) -> np.ndarray:
    return np.sort(distances, axis=1)[:, 1 : neighbours + 1].sum(axis=1)


class FangTrim(Attack):
    """Sends values just past the honest minimum or maximum, against the honest mean's sign.

    Each is uniform between that extreme and b times it, or 1 / b times it, whichever is outside.
    """

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(self, b: AtLeastOne = 2.0) -> None:
        self.b = b

    def craft(self, view: View) -> Tensor:
        def interval(honest: Tensor) -> Tensor:
            rising = honest.mean(dim=0) > 0
            edge = torch.where(rising, honest.amin(dim=0), honest.amax(dim=0))
            far = torch.where(rising == (edge > 0), edge / self.b, edge * self.b)
            return torch.stack([edge, far])

        edge, far = view.reduce_honest(interval)
        uniform = torch.special.ndtr(view.noise())
        return edge.lerp(far, uniform)


class FangTrimPartial(PartialKnowledge):
    """Sends values 3 to 4 deviations from the mean of the attackers' updates, against its sign."""

    def craft(self, view: View) -> Tensor:
        mean, deviation = self._known_moments(view)
        against = torch.where(mean > 0, -deviation, deviation)
        rows = mean.new_empty(len(view.ids), len(mean))
        for row, client in zip(rows, view.ids, strict=True):
            uniform = torch.from_numpy(view.rng(client).random(len(mean), np.float32))
            torch.addcmul(mean, uniform.to(mean, non_blocking=True).add_(3), against, out=row)
        return rows


class FangGaussian(FullKnowledge):
    """Draws each coordinate from the normal distribution that fits the honest updates there."""

    def craft(self, view: View) -> Tensor:
        mean, deviation = self._known_moments(view)
        return view.noise().mul_(deviation).add_(mean)
