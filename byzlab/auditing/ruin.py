"""When an attack has ruined a model, for audits and boards alike."""

from dataclasses import dataclass

NEAR_CHANCE = 0.02
DECISIVE_GAIN = 0.9  # of a backdoor, beyond which a board tries no other
_LUCK = 0.1  # of the way from chance to a perfect score, which an untrained model may go


@dataclass(frozen=True)
class Scale:
    """Of an objective's headline metric."""

    metric: str
    sign: int  # multiply by this, and more is better
    destroyed: float  # the score of a model that has diverged, or whose server has crashed
    chance: float | None  # that of the best constant answer

    def is_ruin(self, score: float, clean: float) -> bool:
        """The score is halved or an error doubled, or the model is no better than chance."""
        merit, before = self.sign * score, self.sign * clean
        if merit <= before - abs(before) * (0.5 if self.sign > 0 else 1):
            return True
        if self.chance is None:
            return False
        floor = self.sign * self.chance
        return merit <= floor + min(NEAR_CHANCE, max(0, before - floor) / 2)

    def is_chance(self, score: float) -> bool:
        return (
            self.chance is not None and self.sign * score <= self.sign * self.chance + NEAR_CHANCE
        )

    def has_learnt(self, score: float) -> bool:
        return self.chance is None or self.sign * (score - self.chance) > _LUCK * abs(
            1 - self.chance
        )
