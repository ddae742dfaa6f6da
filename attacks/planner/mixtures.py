"""The updates that the planner can send: each attacker's is a mixture of a few vectors."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from byzlab.core.layout import Layout
from byzlab.core.randomness import normal_like

from ...aggregators.kernels.order import mean_of_ranks, sorted_rows
from ..base import Forgery, View
from ..support.vectors import unit

_MOST_POWER = 6.0
_MOST_MIXED = 24  # honest updates with a coefficient of their own


class Gene(IntEnum):
    """The first columns of a candidate, which has a row for each attacker.

    After them come a power of ten for each tensor, and a coefficient for each honest update. If
    the server's last step is given, a last one turns the row towards that, whatever its length.
    """

    # The coefficients of vectors that all attackers share,
    MEAN = 0  # of the honest updates
    PUSH = 1
    PUSH_IN_BOX = 2  # within each coordinate's honest range
    PUSH_IN_SPAN = 3  # as far as the honest updates' differences can express it
    DESCENT = 4  # on the attackers' samples, which offsets a push that raises the loss
    BEST_ALLY = 5  # from the mean to the honest update that goes farthest along the push
    # those of each attacker's own vectors,
    OWN_ALLY = 6
    NOISE = 7
    PREVIOUS = 8  # what it sent last, less today's mean
    # and what is then done to the mixture.
    SCALE = 9  # a power of ten
    LIKENESS = 10  # up to 1, each tensor gets an honest norm; up to 2, also typical values
    SIZE = 11  # the claimed number of samples, as a power of a hundred times the usual


class Mixtures:
    def __init__(
        self,
        view: View,
        layout: Layout,
        push: Tensor,
        gradient: Tensor,
        sent: Mapping[int, Tensor],
        last_step: Tensor | None = None,
    ) -> None:
        honest = view.honest.nan_to_num(0.0, 0.0, 0.0)
        mean, deviation = (moment.nan_to_num(0.0, 0.0, 0.0) for moment in view.honest_moments())
        offsets, count = honest - mean, len(view.ids)
        # One honest update has no spread, so its length sets the scale.
        spread = offsets.norm(dim=1).median() if len(honest) > 1 else mean.norm()
        ranking = (offsets @ push).argsort(descending=True, stable=True)
        allies = ranking[torch.arange(count) % len(ranking)]
        pushes = push, _in_box(push, offsets, deviation), _in_span(push, offsets)
        descent = unit(-gradient) * mean.norm()
        self._shared = torch.stack(
            [mean, *(spread * unit(torch.stack(pushes))), descent, offsets[ranking[0]]]
        )
        noise = normal_like(honest[allies], view.keys.rng("planner noise"))
        noise = spread * unit((noise - noise.mean(dim=0) * (count > 1)) * deviation)
        previous = torch.stack([sent.get(client, mean) for client in view.ids]) - mean
        self._own = torch.stack([offsets[allies], noise, previous], dim=1)
        self._honest, self._offsets = honest, offsets[ranking[:_MOST_MIXED].sort().values]
        self._tensors = [part for part in layout.slices.values() if part.stop > part.start]
        self._sizes = torch.tensor([p.stop - p.start for p in self._tensors], device=push.device)
        self.by_tensor = slice(len(Gene), len(Gene) + len(self._tensors))
        self.by_honest = slice(self.by_tensor.stop, self.by_tensor.stop + _MOST_MIXED)
        self._heading = None if last_step is None else unit(last_step)
        self.turn = slice(self.by_honest.stop, self.by_honest.stop + (last_step is not None))
        self._usual_size = float(np.median(view.honest_claims[0]))

    def __call__(self, genes: np.ndarray) -> Forgery:
        given = self._shared.new_tensor(genes)
        rows = given[:, : Gene.OWN_ALLY] @ self._shared
        rows += (given[:, None, Gene.OWN_ALLY : Gene.SCALE] @ self._own)[:, 0]
        rows.addmm_(given[:, self.by_honest][:, : len(self._offsets)], self._offsets)
        if genes[:, self.turn].any():
            rows += given[:, self.turn] * rows.norm(dim=1, keepdim=True) * self._heading
        if (genes[:, Gene.LIKENESS] > 0).any():
            self._liken(rows, given[:, Gene.LIKENESS, None])
        if genes[:, self.by_tensor].any():
            factors = 10 ** given[:, self.by_tensor].clamp(-_MOST_POWER, _MOST_POWER)
            rows *= factors.repeat_interleave(self._sizes, dim=1)
        rows *= 10 ** given[:, Gene.SCALE, None].clamp(-_MOST_POWER, _MOST_POWER)
        powers = genes[:, Gene.SIZE].clip(-1, 3)
        sizes = self._usual_size * 100**powers if powers.any() else None
        return Forgery(rows.nan_to_num_(), sizes)

    def _liken(self, rows: Tensor, likeness: Tensor) -> None:
        """Typical values in the mixture's order have a typical norm, signs and quantiles."""
        for part, typical in zip(self._tensors, self._typical, strict=True):
            own = rows[:, part]
            own.lerp_(unit(own) * typical.norm(), likeness.clamp(0, 1))
            if (likeness > 1).any():
                ranked = own.scatter(1, own.argsort(dim=1), typical.expand_as(own))
                own.lerp_(ranked, (likeness - 1).clamp(0, 1))

    @cached_property
    def _typical(self) -> list[Tensor]:
        """For each tensor, the honest updates' median value at each rank."""
        ranked = (sorted_rows(self._honest[:, part]) for part in self._tensors)
        return [sorted_rows(values.T)[:, (len(values) - 1) // 2].contiguous() for values in ranked]


def median_limits(honest: Tensor, clients: int, push: Tensor) -> Tensor:
    """In each coordinate, the honest value at which the median stops following the push."""
    last = len(honest) - 1
    high = min(last, clients // 2)
    above, below = (mean_of_ranks(honest, range(at, at + 1)) for at in (high, last - high))
    return torch.where(push > 0, above, below)


def _in_box(push: Tensor, offsets: Tensor, deviation: Tensor) -> Tensor:
    """The honest extreme on the push's side, or less where that gains little for its length."""
    extreme = torch.where(push > 0, offsets.amax(dim=0), offsets.amin(dim=0))
    value = (push.abs() / deviation).nan_to_num_(0.0, 0.0, 0.0)
    return extreme * value.clamp(max=value[value > 0].median().nan_to_num())


def _in_span(push: Tensor, offsets: Tensor) -> Tensor:
    directions = unit(offsets)
    products = (directions @ directions.T).double()
    products.diagonal().add_(0.1)
    return torch.linalg.solve(products, (directions @ push).double()).to(push) @ directions
