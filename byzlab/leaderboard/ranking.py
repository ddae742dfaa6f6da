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
class Place:
    tier: int  # from 1, among the rules that have root data, or among those that have none
    has_root: bool

    def __str__(self) -> str:
        return f"{'R' * self.has_root}{self.tier}"


def places(board: Board, rows: Mapping[str, Row], federations: Sequence[str]) -> dict[str, Place]:
    """Best first, by the mean worst case, for the contestants that ran in all these federations.

    A tier ends before the first rule that one of its members clearly beats, so a rule whose seeds
    lie far apart stays where its mean puts it. Those at chance everywhere form the last tier.
    """
    ranked = {
        n: r for n, r in rows.items() if not r.is_reference and set(federations) <= set(r.ran)
    }
    cases = {name: worst_cases(board, row, federations) for name, row in ranked.items()}
    means = {name: round(overall(by_seed), _DIGITS) for name, by_seed in cases.items()}
    cleans = {n: overall([row.ran[f].clean for f in federations]) for n, row in ranked.items()}
    by_seed = {n: dict(enumerate(map(fmean, zip(*case, strict=True)))) for n, case in cases.items()}
    chance = round(fmean(board.federations[f].chance for f in federations), _DIGITS)
    order, found = sorted(ranked, key=lambda name: (-means[name], -cleans[name], name)), {}
    for has_root in (False, True):
        league = [name for name in order if _has_root(ranked[name]) == has_root]
        # Holm's correction for a thousand pairs would leave a few seeds unable to show anything.
        ahead = clearly_better({n: by_seed[n] for n in league}, _RESOLUTION, ALPHA, True)
        tier, members = 1, list[str]()
        for name in league:
            is_beaten = any((member, name) in ahead for member in members)
            is_lower = bool(members) and means[name] < means[members[-1]]
            if is_lower and (is_beaten or means[name] == chance):
                tier, members = tier + 1, []
            members.append(name)
            found[name] = Place(tier, has_root)
    return {name: found[name] for name in order}


def _has_root(row: Row) -> bool:
    return any("root data" in standing.given for standing in row.ran.values())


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
