"""What a board measures of the variant that tuning chose."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from byzlab.auditing.breakdown import facing
from byzlab.auditing.setting import assembled
from byzlab.leaderboard.bout import CLEAN, Bout, Score
from byzlab.leaderboard.plans import Plan, together
from byzlab.leaderboard.results import Backdoor, Standing
from byzlab.leaderboard.tuning import Variant, is_reference

_USEFUL = 0.8  # of the clean accuracy: a ruined model gives the target for any input
_DECISIVE = 0.9  # a backdoor's gain, beyond which no other is tried
_CONFIRMED_BACKDOORS = 2  # in each wave
_DIGITS = 4


def standing(variant: Variant) -> Plan[Standing | str]:
    bout = variant.bout
    [clean] = yield from bout.scores([CLEAN], bout.board.seeds)
    if clean.error:
        return f"it fails without any attack: {clean.error}"
    breakdown = backdoor = None
    if is_reference(variant.defence):
        worst = yield from _worst_case(bout, bout.board.waves[:1])
    else:
        worst = yield from _worst_case(bout, bout.board.waves)
        breakdown = yield from _breakdown(bout, clean, worst)
        backdoor = yield from _backdoor(bout, clean)
    return Standing(
        defence=bout.setting.defence,
        given=(yield from _given(variant)),
        clean=_rounded(clean.accuracies),
        worst=_rounded(worst.accuracies),
        attack=worst.attack,
        error=worst.error,
        breakdown=breakdown,
        backdoor=backdoor,
        false_alarms=_mean(clean, "false_alarm_rate"),
        milliseconds=_mean(clean, "aggregation_seconds", 1000),
    )


def _worst_case(bout: Bout, waves: Sequence[Sequence[str]]) -> Plan[Score]:
    """Wave by wave on the first seed, until an attack holds the rule at chance on all of them."""
    seeds, is_chance = bout.board.seeds, bout.federation.is_chance
    screened: list[Score] = []
    confirmed: list[Score] = []
    for number, wave in enumerate(waves, start=1):
        latest = yield from bout.scores(wave, seeds[:1])
        screened = sorted([*screened, *latest], key=_accuracy)
        if is_chance((strongest := min(latest, key=_accuracy)).accuracy):
            confirmed += yield from bout.scores([strongest.attack], seeds)
            if is_chance(confirmed[-1].accuracy):
                break
        if number == len(waves):
            leaders = [score.attack for score in screened[: bout.board.confirmed]]
            confirmed += yield from bout.scores(leaders, seeds)
    return min(confirmed, key=_accuracy)


def _breakdown(bout: Bout, clean: Score, worst: Score) -> Plan[int | None]:
    """The least number of attackers that halves the accuracy, by bisection on the first seed."""
    attacks, setting, seeds = bout.federation.breakdown, bout.setting, bout.board.seeds[:1]
    if not attacks:
        return None
    if bout.federation.is_chance(clean.accuracy):
        return 0

    def is_ruin(score: Score) -> bool:
        scale = replace(setting.scale, chance=bout.federation.chance)
        return scale.is_ruin(score.accuracy, clean.accuracy)

    holds, falls = (
        (0, setting.attackers) if is_ruin(worst) else (setting.attackers, setting.clients)
    )
    while falls - holds > 1:
        count = (holds + falls) // 2
        outnumbered = bout.under(facing(setting, count))
        for attack in attacks:
            [score] = yield from outnumbered.scores([attack], seeds)
            if is_ruin(score):
                falls = count
                break
        else:
            holds = count
    return falls


def _backdoor(bout: Bout, clean: Score) -> Plan[Backdoor | None]:
    """The one that most exceeds its unpoisoned rate, of those that leave the model useful."""
    if bout.federation.is_chance(clean.accuracy):
        return None

    def measured(score: Score) -> Backdoor:
        success, unpoisoned = (
            score.values("attack_success", 1),
            score.values("unpoisoned_success", 0),
        )
        means = _rounded([fmean(success), fmean(unpoisoned)])
        return Backdoor(attack=score.attack, success=means[0], unpoisoned=means[1])

    def counts(score: Score) -> bool:
        before = fmean(clean.accuracies[: len(score.runs)])
        return score.error is not None or score.accuracy >= _USEFUL * before

    found: list[Backdoor] = []
    for wave in bout.federation.backdoors:
        screened = yield from bout.scores(wave, bout.board.seeds[:1])
        enough = len(found) + _CONFIRMED_BACKDOORS
        for leader in sorted(filter(counts, screened), key=lambda s: -measured(s).planted):
            [confirmed] = yield from bout.scores([leader.attack], bout.board.seeds)
            if counts(confirmed):
                found.append(measured(confirmed))
                if found[-1].planted >= _DECISIVE:
                    return found[-1]
            if len(found) == enough:
                break
    return max(found, key=lambda backdoor: backdoor.planted, default=None)


def _given(variant: Variant) -> Plan[list[str]]:
    """A defence uses f if the model changes when it is told 0. It declares the rest."""
    bout, defence, rule = variant.bout, variant.defence, variant.defence.rule
    untold = bout.under(bout.setting.with_attackers(bout.setting.attackers, f=0))
    attacks, seeds = [CLEAN, bout.board.tuning.probes[0][0]], [bout.board.tuning.seed]
    both = yield from together(side.scores(attacks, seeds) for side in (bout, untold))
    models = [[score.runs[0].summary.get("model_sha256") for score in side] for side in both]
    needs = {
        "f": models[0] != models[1],
        "root data": defence.root_size,
        "history": defence.histories or (rule.follows_clients and _keeps_state(bout)),
        "validators": rule.asks_clients,
        "a trusted client": rule.trusted_client is not None,
        "who attacks": is_reference(defence),
    }
    return [name for name, is_needed in needs.items() if is_needed]


def _keeps_state(bout: Bout) -> bool:
    def is_filled(state: object) -> bool:
        return any(map(is_filled, state.values())) if isinstance(state, dict) else True

    with assembled(bout.setting.cell((), bout.board.tuning.seed).config) as simulation:
        simulation.step()
        return is_filled(simulation.server.defence.rule.state_dict())


def _accuracy(score: Score) -> float:
    return score.accuracy


def _mean(score: Score, name: str, factor: float = 1) -> float | None:
    known = [value for run in score.runs if (value := run.summary.get(name)) is not None]
    return round(factor * fmean(known), _DIGITS) if known else None


def _rounded(values: Sequence[float]) -> list[float]:
    return [round(value, _DIGITS) for value in values]
