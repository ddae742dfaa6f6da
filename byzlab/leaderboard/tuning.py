"""Choosing a rule's variant, on validation data and a seed that is used for nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from byzlab.auditing.setting import Lines, assembled, key_of
from byzlab.errors import Illegal, InputError
from byzlab.leaderboard.bout import CLEAN, Bout
from byzlab.leaderboard.plans import Plan

if TYPE_CHECKING:
    from aggregators import Defence

_CLEARLY_BETTER = 0.01


@dataclass(frozen=True)
class Variant:
    bout: Bout
    defence: "Defence"
    clean: float
    worst: float  # under the probes, and no less than chance

    @property
    def is_ruined(self) -> bool:
        return self.bout.federation.is_chance(self.worst)

    def beats(self, other: "Variant") -> bool:
        if self.is_ruined and other.is_ruined:
            return self.clean > other.clean + _CLEARLY_BETTER
        return self.worst > other.worst + _CLEARLY_BETTER


def is_reference(defence: "Defence") -> bool:
    return hasattr(defence.rule, "reveal_attackers")


def tune(bare: Bout, settings: Sequence[Lines]) -> Plan[Variant | str]:
    """The best setting, with the best of the board's variants; or why none of them can run."""
    best: Variant | None = None
    reasons = []
    for lines in settings:
        try:
            best = yield from _better(best, bare, lines)
        except Illegal as error:
            reasons.append(str(error))
    if best is None:
        return reasons[0]
    chosen = best.bout.setting.defence
    for extra in () if is_reference(best.defence) else bare.board.tuning.variants.values():
        if not set(map(key_of, extra)) & set(map(key_of, chosen)):  # A typed `pre` stays.
            try:
                best = yield from _better(best, bare, (*chosen, *extra))
            except InputError:
                continue
    return best


def _better(best: Variant | None, bare: Bout, lines: Lines) -> Plan[Variant]:
    """`best`, unless this defence beats it. The probes stop once that is settled."""
    bout, tuning = bare.under(bare.setting.with_defence(lines)), bare.board.tuning
    config = bout.setting.cell((), tuning.seed).config
    with assembled(config) as simulation:
        defence: Defence = simulation.server.defence
    if (blind := defence.rule.blind_rounds) >= config["rounds"]:
        raise Illegal(f"it judges nobody in its first {blind} rounds, of {config['rounds']}")
    scores = []
    for wave in tuning.probes:
        scores += yield from bout.scores([CLEAN, *wave], [tuning.seed])
        if error := scores[0].error:
            raise Illegal(f"it fails without any attack: {error}")
        worst = bare.federation.floored(min(score.validation for score in scores))
        variant = Variant(bout, defence, scores[0].validation, worst)
        if best is not None and not variant.beats(best):
            return best
        if variant.is_ruined:
            break
    return variant
