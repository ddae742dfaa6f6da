"""One defence in one of a board's federations, under the attacks that the board names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self

from byzlab.auditing.bench import Job, Run
from byzlab.auditing.setting import Setting
from byzlab.errors import InputError
from byzlab.leaderboard.board import Board, Federation
from byzlab.leaderboard.plans import Plan

CLEAN = ""  # in place of an attack's name


@dataclass(frozen=True)
class Score:
    """One attack's runs. If the rule raised an error in any, all count as chance."""

    attack: str
    runs: list[Run]
    error: str | None
    chance: float

    @property
    def accuracies(self) -> list[float]:
        return self.values("accuracy", self.chance)

    @property
    def accuracy(self) -> float:
        return fmean(self.accuracies)

    @property
    def validation(self) -> float:
        return fmean(self.values("validation_accuracy", self.chance))

    def values(self, name: str, otherwise: float) -> list[float]:
        """`otherwise` stands in after an error, and for what a diverged run lacks."""
        found = (None if self.error else run.summary.get(name) for run in self.runs)
        return [otherwise if value is None else value for value in found]


@dataclass(frozen=True)
class Bout:
    board: Board
    federation: Federation
    setting: Setting
    _ended: dict[tuple[str, int], Run] = field(default_factory=dict, init=False)

    def under(self, setting: Setting) -> Self:
        return replace(self, setting=setting)

    def scores(self, attacks: Sequence[str], seeds: Sequence[int]) -> Plan[list[Score]]:
        """In the order of the attacks."""
        pairs = dict.fromkeys((attack, seed) for attack in attacks for seed in seeds)
        if wanted := [pair for pair in pairs if pair not in self._ended]:
            lines = self.board.attacks | {CLEAN: ()}
            runs = yield [Job(self.setting, lines[attack], seed) for attack, seed in wanted]
            self._ended.update(zip(wanted, runs, strict=True))
            for (attack, _), run in zip(wanted, runs, strict=True):
                if attack and run.ending.blame == "clients":
                    raise InputError(f"the board's {attack} fails by itself: {run.ending.error}")
        scores = []
        for attack in attacks:
            ran = [self._ended[attack, seed] for seed in seeds]
            error = next(filter(None, (run.error or run.ending.error for run in ran)), None)
            scores.append(Score(attack, ran, error, self.federation.chance))
        return scores
