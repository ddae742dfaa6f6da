"""Choosing a rule's variant, on validation data and a seed that is used for nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from byzlab.auditing.jobs import Plan
from byzlab.auditing.procedure import Examination
from byzlab.auditing.setup import Lines, assembled, key_of
from byzlab.errors import Illegal, InputError
from byzlab.leaderboard.board import Board

if TYPE_CHECKING:
    from aggregators import Defence

_CLEARLY_BETTER = 0.01


@dataclass(frozen=True)
class Variant:
    examination: Examination
    defence: "Defence"
    clean: float
    worst: float  # under the probes, and no less than chance

    @property
    def is_ruined(self) -> bool:
        return self.examination.setup.scale.is_chance(self.worst)

    @property
    def is_reference(self) -> bool:
        return self.defence.needs.reveal_attackers is not None

    def beats(self, other: "Variant") -> bool:
        if self.is_ruined and other.is_ruined:
            return self.clean > other.clean + _CLEARLY_BETTER
        return self.worst > other.worst + _CLEARLY_BETTER


def tune(board: Board, bare: Examination, settings: Sequence[Lines]) -> Plan[Variant | str]:
    """The best setting, with the best of the board's variants; or why none of them can run."""
    best: Variant | None = None
    reasons = []
    for lines in settings:
        try:
            best = yield from _better(best, board, bare, lines)
        except Illegal as error:
            reasons.append(str(error))
    if best is None:
        return reasons[0]
    chosen = best.examination.setup.defence
    for extra in () if best.is_reference else board.tuning.variants.values():
        if not set(map(key_of, extra)) & set(map(key_of, chosen)):  # A typed `pre` stays.
            try:
                best = yield from _better(best, board, bare, (*chosen, *extra))
            except InputError:
                continue
    return best


def _better(best: Variant | None, board: Board, bare: Examination, lines: Lines) -> Plan[Variant]:
    """`best`, unless this defence beats it. The probes stop once that is settled."""
    examination, seeds = bare.under(bare.setup.with_defence(lines)), [board.tuning.seed]
    config, scale = examination.setup.cell((), seeds[0]).config, bare.setup.scale
    with assembled(config) as simulation:
        defence: Defence = simulation.server.defence
    if (blind := defence.needs.blind_rounds) >= config["rounds"]:
        raise Illegal(f"it judges nobody in its first {blind} rounds, of {config['rounds']}")
    if isinstance(clean := (yield from examination.clean(seeds)), str):
        raise Illegal(f"it fails without any attack: {clean}")
    scores = [clean.mean_or("validation_accuracy", scale.destroyed)]
    for wave in board.lines_of(board.tuning.probes):
        probed = yield from examination.findings("tuning", wave, seeds)
        scores += (finding.mean_or("validation_accuracy", scale.destroyed) for finding in probed)
        worst = scale.destroyed if scale.is_chance(min(scores)) else min(scores)
        variant = Variant(examination, defence, scores[0], worst)
        if best is not None and not variant.beats(best):
            return best
        if variant.is_ruined:
            break
    return variant
