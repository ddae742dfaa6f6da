"""Choosing a rule's variant and step, on validation data and a seed that serves nothing else."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import TYPE_CHECKING

from byzlab.auditing.jobs import Plan
from byzlab.auditing.procedure import Examination
from byzlab.auditing.setup import Lines, assembled, key_of
from byzlab.config.composition import Config
from byzlab.errors import Illegal, InputError
from byzlab.leaderboard.board import Board

if TYPE_CHECKING:
    from aggregators import Defence

_CLEARLY_BETTER = 0.01
_CALIBRATION_ROUNDS = 5


@dataclass(frozen=True)
class Variant:
    examination: Examination
    lines: Lines  # without its step
    defence: "Defence"
    clean: float
    worst: float  # under the probes, and no less than chance
    is_unattacked: bool

    @property
    def is_ruined(self) -> bool:
        return self.examination.setup.scale.is_chance(self.worst)

    @property
    def is_reference(self) -> bool:
        return self.is_unattacked or self.defence.needs.reveal_attackers is not None

    def beats(self, other: "Variant") -> bool:
        if self.is_ruined and other.is_ruined:
            return self.clean > other.clean + _CLEARLY_BETTER
        return self.worst > other.worst + _CLEARLY_BETTER


def tune(
    board: Board, bare: Examination, settings: Sequence[Lines], is_unattacked: bool = False
) -> Plan[Variant | str]:
    """The best setting, then the board's best variant of it, then its best step.

    A text says why none of them can run.
    """
    best: Variant | None = None
    better, reasons = partial(_better, board, bare, is_unattacked), []
    first_step, other_steps = next(iter(board.tuning.steps), None), board.tuning.steps[1:]
    for lines in settings:
        try:
            best = yield from better(best, lines, first_step)
        except Illegal as error:
            reasons.append(str(error))
    if best is None:
        return reasons[0]
    chosen = best.lines
    for extra in () if best.is_reference else board.tuning.variants.values():
        if not set(map(key_of, extra)) & set(map(key_of, chosen)):  # A typed `pre` stays.
            with suppress(InputError):
                best = yield from better(best, (*chosen, *extra), first_step)
    for step in other_steps:
        with suppress(InputError):
            best = yield from better(best, best.lines, step)
    return best


def _better(
    board: Board,
    bare: Examination,
    is_unattacked: bool,
    best: Variant | None,
    lines: Lines,
    step: float | None,
) -> Plan[Variant]:
    """`best`, unless this defence beats it. The probes stop once that is settled."""
    seeds, scale = [board.tuning.seed], bare.setup.scale
    config = bare.setup.with_defence(lines).cell((), seeds[0]).config
    with assembled(config) as simulation:
        defence: Defence = simulation.server.defence
    if (blind := defence.needs.blind_rounds) >= config["rounds"]:
        raise Illegal(f"it judges nobody in its first {blind} rounds, of {config['rounds']}")
    is_fixed = defence.needs.places_model or config["baseline"] != "none"
    rate = () if is_fixed or step is None else (f"server.lr={step / _gain(config):.4g}",)
    examination = bare.under(bare.setup.with_defence((*lines, *rate)))
    if isinstance(clean := (yield from examination.clean(seeds)), str):
        raise Illegal(f"it fails without any attack: {clean}")
    scores = [clean.mean_or("validation_accuracy", scale.destroyed)]
    for wave in [[]] if is_unattacked else board.lines_of(board.tuning.probes):
        probed = yield from examination.findings("tuning", wave, seeds)
        scores += (finding.mean_or("validation_accuracy", scale.destroyed) for finding in probed)
        worst = scale.destroyed if scale.is_chance(min(scores)) else min(scores)
        variant = Variant(examination, lines, defence, scores[0], worst, is_unattacked)
        if best is not None and not variant.beats(best):
            return best
        if variant.is_ruined:
            break
    return variant


def _gain(config: Config) -> float:
    """The length of the rule's step, in mean updates, while the server holds the model still.

    A rule times a constant gets that much more, and so is tried at the very same steps.
    """
    gains = []
    # The run itself will say why a rule fails.
    with suppress(Exception), assembled(config | {"server": config["server"] | {"lr": 0}}) as still:
        for _ in range(_CALIBRATION_ROUNDS):
            report = still.server.run_round()
            if report.outcome is not None:
                mean = report.updates.deltas.mean(dim=0)
                gains.append(float(report.outcome.delta.norm() / mean.norm()))
    return median([gain for gain in gains if 0 < gain < float("inf")] or [1])
