"""The pushes that are planned for the coming rounds."""

from typing import Any

import torch
from torch import Tensor

from ..support.vectors import unit

_GROWTH, _RETREAT = 0.15, 0.4  # of a length's logarithm, in one pass
_LOG_LENGTHS = -3.0, 7.0


class Plan:
    """`[rounds, rows, d]` unit directions, each with a length. The caller keeps `memory`."""

    def __init__(
        self, memory: dict[str, Any], number: int, first: Tensor, rounds: int, momentum: float
    ) -> None:
        """What is left of the last plan, whose last round repeats; or else `first` throughout."""
        self.is_new, self._momentum = "parts" not in memory, momentum
        if self.is_new:
            lengths = first.new_zeros(1, len(first), 1)
            memory["parts"] = {"directions": first[None], "velocity": 0 * first[None]}
            memory["parts"] |= {"lengths": lengths, "growth": lengths, "scale": lengths}
        known, rows, _ = memory["parts"]["directions"].shape
        later = (torch.arange(rounds) + number - memory.get("round", number)).clamp(max=known - 1)
        seats = torch.arange(len(first)) % rows  # The number of attackers may have changed.
        self._parts = {name: v[later][:, seats] for name, v in memory["parts"].items()}
        memory["parts"], memory["round"] = self._parts, number

    @property
    def directions(self) -> Tensor:
        return self._parts["directions"]

    @property
    def pushes(self) -> Tensor:
        return self.directions * self._parts["lengths"].exp()

    def turn(self, slopes: Tensor, step: float) -> None:
        """`slopes` are the harm's, with respect to the pushes."""
        parts = self._parts
        parts["velocity"] = self._momentum * parts["velocity"] + unit(slopes)
        parts["directions"] = unit(self.directions + step * unit(parts["velocity"]))

    def stretch(self, slopes: Tensor) -> None:
        """A push that has no effect has been rejected, so it shrinks."""
        parts, slopes = self._parts, slopes.nan_to_num(0.0, 0.0, 0.0)
        along = (unit(slopes) * self.directions).sum(dim=2, keepdim=True)
        parts["growth"] = parts["growth"].lerp(along, 1 - self._momentum)
        parts["scale"] = parts["scale"].lerp(along.square(), 0.1)
        change = _GROWTH * (parts["growth"] / (parts["scale"].sqrt() + 1e-12)).clamp(-1, 1)
        change = change.where(slopes.any(dim=2, keepdim=True), -_RETREAT)
        parts["lengths"] = (parts["lengths"] + change).clamp(*_LOG_LENGTHS)
