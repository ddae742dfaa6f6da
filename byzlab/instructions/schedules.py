"""Learning rates that fall over the rounds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from byzlab.config.ranges import PositiveCount, PositiveShare, Share
from byzlab.core.tasks import Instruction
from byzlab.errors import InputError
from byzlab.instructions.base import Briefing, Policy


class _Decay(Policy, ABC):
    """Scales the rate that the `base` policy gives each client."""

    def __init__(self, base: Policy | None) -> None:
        self.base = base or Policy()

    @abstractmethod
    def _scale(self, briefing: Briefing) -> float: ...

    def check(self, client_ids: Sequence[int]) -> None:
        self.base.check(client_ids)

    def instruct(self, briefing: Briefing) -> Mapping[int, Instruction]:
        scale = self._scale(briefing)
        return {c: replace(i, lr=i.lr * scale) for c, i in self.base.instruct(briefing).items()}

    def state_dict(self) -> dict[str, Any]:
        return self.base.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.base.load_state_dict(state)


class StepDecay(_Decay):
    """Multiplies the rate by `factor` from each round of `at`, or after `every` so many rounds.

    With neither, it does so after half and three quarters of the run.
    """

    def __init__(
        self,
        factor: PositiveShare = 0.5,
        at: PositiveCount | Sequence[PositiveCount] | None = None,
        every: PositiveCount | None = None,
        base: Policy | None = None,
    ) -> None:
        if at is not None and every is not None:
            raise InputError("set instructions.at or instructions.every, not both")
        super().__init__(base)
        self.factor, self.at, self.every = factor, [at] if isinstance(at, int) else at, every

    def _scale(self, briefing: Briefing) -> float:
        if self.every is not None:
            return self.factor ** ((briefing.round - 1) // self.every)
        starts: Sequence[float] | None = self.at
        if starts is None:
            starts = [briefing.rounds * share + 1 for share in (1 / 2, 3 / 4)]
        return self.factor ** sum(briefing.round >= start for start in starts)


class InverseSqrt(_Decay):
    """Divides the rate by the square root of the round's number."""

    def __init__(self, base: Policy | None = None) -> None:
        super().__init__(base)

    def _scale(self, briefing: Briefing) -> float:
        return 1 / math.sqrt(briefing.round)


class Cosine(_Decay):
    """Half a cosine, from the full rate in round 1 to `final` times it after the last round."""

    def __init__(self, final: Share = 0.0, base: Policy | None = None) -> None:
        super().__init__(base)
        self.final = final

    def _scale(self, briefing: Briefing) -> float:
        progress = min((briefing.round - 1) / briefing.rounds, 1)  # A run driven by hand may go on.
        return self.final + (1 - self.final) * (1 + math.cos(math.pi * progress)) / 2
