"""Instructions that follow each client's reported number of samples."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from byzlab.config.ranges import Finite, Positive
from byzlab.core.tasks import Instruction
from byzlab.instructions.base import Briefing, Policy


class BySize(Policy):
    """Multiplies one setting by (size / reference) ** power, clipped to [1 / limit, limit].

    The reference defaults to the cohort's median, which a minority of liars can't move far.
    A client without a usable size gets the default.
    """

    def __init__(
        self,
        scale: Literal["lr", "batch_size", "work"] = "batch_size",
        power: Finite = 1.0,
        reference: Positive | None = None,
        limit: Annotated[Finite, Field(ge=1)] = 10.0,
    ) -> None:
        self.scale, self.power, self.reference, self.limit = scale, power, reference, limit

    def instruct(self, briefing: Briefing) -> Mapping[int, Instruction]:
        sizes = briefing.probe.sizes(briefing.ids)
        factors, usable = np.ones(len(sizes)), sizes > 0
        if usable.any():
            ratios = sizes[usable] / (self.reference or np.median(sizes[usable]))
            with np.errstate(over="ignore"):
                factors[usable] = np.clip(ratios**self.power, 1 / self.limit, self.limit)
        scaled = (self._scaled(briefing.default, factor) for factor in factors.tolist())
        return dict(zip(briefing.ids, scaled, strict=True))

    def _scaled(self, default: Instruction, factor: float) -> Instruction:
        def whole(count: int) -> int:
            return max(1, round(count * factor))

        if self.scale == "lr":
            return replace(default, lr=default.lr * factor)
        if self.scale == "batch_size":
            return replace(default, batch_size=whole(default.batch_size))
        if default.steps is None:
            return replace(default, epochs=whole(default.epochs))
        return replace(default, steps=whole(default.steps))
