"""The order of a board's rows, and how much of it the seeds can vouch for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from byzlab.auditing.ruin import DECISIVE_GAIN
from byzlab.leaderboard.board import Board
from byzlab.leaderboard.results import BackdoorRates, Row
from byzlab.report.statistics import ALPHA, clearly_better

TIER_SPAN = 0.05
_RESOLUTION = 0.001  # as the tables print an accuracy
_DIGITS = 9  # Equal means may differ in their rounding.

BySeed = list[list[float]]  # for each federation


@dataclass(frozen=True)
class Place:
    tier: int  # from 1, among the rules that have root data, or among those that have none
    has_root: bool
    # Far behind its tier's best, and not clearly beaten only because the seeds disagree.
    is_doubtful: bool

    def __str__(self) -> str:
        return f"{'R' * self.has_root}{self.tier}{'?' * self.is_doubtful}"


def places(board: Board, rows: Mapping[str, Row], federations: Sequence[str]) -> dict[str, Place]:
    """Best first, by the mean worst case, for the contestants that ran in all these federations.

    A tier ends before the first rule that one of its members clearly beats, so a rule whose seeds
    lie far apart stays where its mean puts it. Those that are lost everywhere form the last tier.
    """
    whole = {n: r for n, r in rows.items() if not r.is_reference and set(federations) <= set(r.ran)}
    cleans = {n: overall([row.ran[f].clean for f in federations]) for n, row in whole.items()}
    sound = {name: row for name, row in whole.items() if row.refutation is None}
    ranked = {name: row for name, row in sound.items() if cleans[name] >= board.least_accuracy}
    cases = {name: worst_cases(board, row, federations) for name, row in ranked.items()}
    means = {name: round(overall(by_seed), _DIGITS) for name, by_seed in cases.items()}
    by_seed = {n: dict(enumerate(map(fmean, zip(*case, strict=True)))) for n, case in cases.items()}
    lost = round(fmean(floor_of(board, name) for name in federations), _DIGITS)
    order, found = sorted(ranked, key=lambda name: (-means[name], -cleans[name], name)), {}
    for has_root in (False, True):
        league = [name for name in order if _has_root(board, ranked[name]) == has_root]
        if all(means[name] == lost for name in league):  # A first tier would flatter them.
            continue
        # Holm's correction for a thousand pairs would leave a few seeds unable to show anything.
        ahead = clearly_better({n: by_seed[n] for n in league}, _RESOLUTION, ALPHA, True)
        tier, members = 1, list[str]()
        for name in league:
            is_beaten = any((member, name) in ahead for member in members)
            is_lower = bool(members) and means[name] < means[members[-1]]
            if is_lower and (is_beaten or means[name] == lost):
                tier, members = tier + 1, []
            members.append(name)
            lag = round(means[members[0]] - means[name], _DIGITS)
            found[name] = Place(tier, has_root, lag > TIER_SPAN)
    return {name: found[name] for name in order if name in found}


def _has_root(board: Board, row: Row) -> bool:
    """A node's root set is its own samples, which are no advantage: every node has them."""
    is_given = any("root data" in standing.given for standing in row.ran.values())
    return is_given and not board.has_a_graph


def floor_of(board: Board, federation: str) -> float:
    """The attacks stop here, so nothing is known of the order below it."""
    return -DECISIVE_GAIN if board.ranks_backdoors else board.federations[federation].chance


def worst_cases(board: Board, row: Row, federations: Sequence[str]) -> BySeed:
    """Accuracies, or a backdoor's gains negated. At the floor, every seed counts as just that."""
    cases = []
    for name in federations:
        standing, floor = row.ran[name], floor_of(board, name)
        if board.ranks_backdoors and standing.backdoor:
            case = [-gain for gain in standing.backdoor.gains]
            is_lost = fmean(case) <= floor or _is_planted(standing.backdoor)
        else:
            case, is_lost = standing.worst, board.federations[name].is_chance(fmean(standing.worst))
        cases.append([floor] * len(case) if is_lost else case)
    return cases


def _is_planted(backdoor: BackdoorRates) -> bool:
    """It nearly always succeeds. Its gain then says only how the never-poisoned model takes it."""
    return backdoor.success >= DECISIVE_GAIN and backdoor.planted > backdoor.unpoisoned


def overall(by_seed: BySeed) -> float:
    return fmean(map(fmean, by_seed))
