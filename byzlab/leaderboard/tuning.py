"""Choosing a rule's variant and step, on validation data and seeds that serve nothing else."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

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
_BITS_OF_A_RATE = 6


class Score(NamedTuple):
    """Mean validation accuracies."""

    clean: float
    worst: float | None  # under the probes; None at chance
    probe: Lines = ()  # the one that gave it

    def lead_over(self, other: "Score") -> float:
        if self.worst is None:
            return self.clean - other.clean if other.worst is None else -math.inf
        return math.inf if other.worst is None else self.worst - other.worst


@dataclass(frozen=True)
class Variant:
    examination: Examination
    lines: Lines  # without its step
    defence: "Defence"
    root_samples: int
    is_unattacked: bool
    weakness: Lines = ()  # the probe that harms it most

    @property
    def is_reference(self) -> bool:
        return self.is_unattacked or self.defence.needs.reveal_attackers is not None


def tune(
    board: Board, bare: Examination, settings: Sequence[Lines], is_unattacked: bool = False
) -> Plan[Variant | str]:
    """The best setting, then the board's best variant of it, then its best step.

    A text says why none of them can run.
    """
    best: Variant | None = None
    variant, reasons = partial(_variant, board, bare, is_unattacked), []
    first_step, other_steps = next(iter(board.tuning.steps), None), board.tuning.steps[1:]
    for lines in settings:
        try:
            best = yield from _better(board, best, variant(lines, first_step))
        except Illegal as error:
            reasons.append(str(error))
    if best is None:
        return reasons[0]
    chosen = best.lines
    for extra in () if best.is_reference else board.tuning.variants.values():
        if not set(map(key_of, extra)) & set(map(key_of, chosen)):  # A typed `pre` stays.
            with suppress(InputError):
                best = yield from _better(board, best, variant((*chosen, *extra), first_step))
    for step in other_steps:
        with suppress(InputError):
            best = yield from _better(board, best, variant(best.lines, step))
    return best


def _variant(
    board: Board, bare: Examination, is_unattacked: bool, lines: Lines, step: float | None
) -> Variant:
    config = bare.setup.with_defence(lines).cell((), board.tuning.seeds[0]).config
    with assembled(config) as simulation:
        defence: Defence = simulation.server.defence
        root_samples = max(defence.needs.root_size, simulation.server.plan.repair.root_size)
    if board.most_root_samples is not None and root_samples > board.most_root_samples:
        raise Illegal(
            f"it takes {root_samples} root samples, and the board allows {board.most_root_samples}"
        )
    if (blind := defence.needs.blind_rounds) >= config["rounds"]:
        raise Illegal(f"it judges nobody in its first {blind} rounds, of {config['rounds']}")
    is_fixed = defence.needs.places_model or config["baseline"] != "none"
    is_fixed |= "server" in map(key_of, lines)
    rate = () if is_fixed or step is None else (f"server.lr={_rounded(step / _gain(config))}",)
    examination = bare.under(bare.setup.with_defence((*lines, *rate)))
    return Variant(examination, lines, defence, root_samples, is_unattacked)


def _better(board: Board, best: Variant | None, other: Variant) -> Plan[Variant]:
    """`best`, unless `other` clearly beats it over all the seeds.

    `other` is dropped sooner if it trails both on the seeds so far and behind `best`'s whole mean.
    """
    seeds = board.tuning.seeds
    if best is None:
        return replace(other, weakness=(yield from _score(board, other, seeds)).probe)
    if other.examination.setup.defence == best.examination.setup.defence:
        return best
    whole = yield from _score(board, best, seeds)
    for count in range(1, len(seeds) + 1):
        so_far = yield from _score(board, best, seeds[:count])
        bar = min(whole, so_far, key=lambda score: score.lead_over(whole))
        margin = _CLEARLY_BETTER * (count == len(seeds))
        score = yield from _score(board, other, seeds[:count], bar, margin)
        if score.lead_over(bar) <= margin:
            return best
    return replace(other, weakness=score.probe)


def _score(
    board: Board, variant: Variant, seeds: list[int], bar: Score | None = None, margin: float = 0
) -> Plan[Score]:
    """The probes stop once it is at chance, or leads the bar by no more than the margin."""
    examination, scale = variant.examination, variant.examination.setup.scale
    if isinstance(unattacked := (yield from examination.clean(seeds)), str):
        raise Illegal(f"it fails without any attack: {unattacked}")
    clean = unattacked.mean_or("validation_accuracy", scale.destroyed)
    found: list[tuple[float, Lines]] = [(clean, ())]
    waves = [] if variant.is_unattacked else board.lines_of(board.tuning.probes)
    for wave in waves or [[]]:
        probed = yield from examination.findings("tuning", wave, seeds)
        found += ((f.mean_or("validation_accuracy", scale.destroyed), f.attack) for f in probed)
        worst, probe = min(found)
        score = Score(clean, None if scale.is_chance(worst) else worst, probe)
        if score.worst is None or (bar is not None and score.lead_over(bar) <= margin):
            break
    return score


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
    return median([gain for gain in gains if 0 < gain < math.inf] or [1])


def _rounded(rate: float) -> float:
    """In binary, so that a rule times a power of two plays the very same runs."""
    mantissa, exponent = math.frexp(rate)
    return math.ldexp(round(mantissa * 2**_BITS_OF_A_RATE), exponent - _BITS_OF_A_RATE)
