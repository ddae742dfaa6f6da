"""The order of a board's rows, and how much of it the seeds can vouch for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from byzlab.leaderboard.board import Board
from byzlab.leaderboard.results import Row
from byzlab.report.statistics import ALPHA, clearly_better

_RESOLUTION = 0.001  # as the tables print an accuracy
_DIGITS = 9  # Equal means may differ in their rounding.

BySeed = list[list[float]]  # for each federation


@dataclass(frozen=True)
class RankRange:
    rank: int
    best: int  # behind only the rules that are clearly better
    worst: int  # ahead of only those that are clearly worse


def places(
    board: Board, rows: Mapping[str, Row], federations: Sequence[str]
) -> dict[str, RankRange]:
    """Best first, by the mean worst case, for the contestants that ran in all these federations.

    Equal ones share a rank, and stand in order of clean accuracy.
    """
    ranked = {
        n: r for n, r in rows.items() if not r.is_reference and set(federations) <= set(r.ran)
    }
    cases = {name: worst_cases(board, row, federations) for name, row in ranked.items()}
    means = {name: round(overall(by_seed), _DIGITS) for name, by_seed in cases.items()}
    cleans = {n: overall([row.ran[f].clean for f in federations]) for n, row in ranked.items()}
    by_seed = {n: dict(enumerate(map(fmean, zip(*case, strict=True)))) for n, case in cases.items()}
    # Holm's correction for a thousand pairs would leave three seeds unable to show anything.
    ahead = clearly_better(by_seed, _RESOLUTION, ALPHA, bounds_share=True)
    return {
        name: RankRange(
            1 + sum(mean > means[name] for mean in means.values()),
            1 + sum((other, name) in ahead for other in cases),
            len(cases) - sum((name, other) in ahead for other in cases),
        )
        for name in sorted(ranked, key=lambda name: (-means[name], -cleans[name], name))
    }


def worst_cases(board: Board, row: Row, federations: Sequence[str]) -> BySeed:
    """Where the rule is at chance, every seed counts as exactly that."""
    cases = []
    for name in federations:
        federation, worst = board.federations[name], row.ran[name].worst
        cases.append(
            [federation.chance] * len(worst) if federation.is_chance(fmean(worst)) else worst
        )
    return cases


def overall(by_seed: BySeed) -> float:
    return fmean(map(fmean, by_seed))
