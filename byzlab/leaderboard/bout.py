"""One defence in one of a board's federations, under the attacks that the board names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self

from byzlab.auditing.bench import Job, Run
from byzlab.auditing.setting import Setting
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
    _ended: dict[tuple[str, int], tuple[Run, str | None]] = field(default_factory=dict, init=False)

    def under(self, setting: Setting) -> Self:
        return replace(self, setting=setting)

    def scores(self, attacks: Sequence[str], seeds: Sequence[int]) -> Plan[list[Score]]:
        """In the order of the attacks."""
        pairs = dict.fromkeys((attack, seed) for attack in attacks for seed in seeds)
        if wanted := [pair for pair in pairs if pair not in self._ended]:
            lines = self.board.attacks | {CLEAN: ()}
            runs = yield [Job(self.setting, lines[attack], seed) for attack, seed in wanted]
            self._ended.update(zip(wanted, ((run, _error(run)) for run in runs), strict=True))
        scores = []
        for attack in attacks:
            ran, errors = zip(*(self._ended[attack, seed] for seed in seeds), strict=True)
            error = next(filter(None, errors), None)
            scores.append(Score(attack, list(ran), error, self.federation.chance))
        return scores


def _error(run: Run) -> str | None:
    """The search passes over rows that make the rule raise, but they would stop a real server."""
    if run.folder is None:
        return run.ending.error or "it failed"
    rows = run.folder.read_rounds() if run.summary.get("attack_sees") == "DEFENCE" else ()
    return next(filter(None, (row.get("attack", {}).get("defence_error") for row in rows)), None)
