"""What a board measures of the variant that tuning chose."""

from collections.abc import Iterable
from dataclasses import replace

from byzlab.auditing.findings import Finding
from byzlab.auditing.jobs import Plan, together
from byzlab.auditing.lineup import cheapest_first, quick_lineup
from byzlab.auditing.procedure import Examination, Lineup
from byzlab.auditing.setup import AuditSetup, assembled
from byzlab.leaderboard.board import Board, Federation
from byzlab.leaderboard.results import BackdoorRates, Standing
from byzlab.leaderboard.tuning import Variant

_DIGITS = 4


def examination_on(board: Board, federation: Federation, setup: AuditSetup) -> Examination:
    """With the board's seeds, attacks and level of chance."""
    scale = replace(setup.scale, chance=federation.chance, destroyed=federation.chance)
    attacks, backdoors = map(board.lines_of, (board.listed_waves, federation.backdoors))
    breakdown = board.lines_of([attack] for attack in federation.breakdown)
    if board.waves == "audit":  # A user's own attacks are no part of the threat model.
        shipped = replace(setup, config_dir=None)
        lineup = replace(quick_lineup(shipped), attacks=cheapest_first(shipped), stops_early=True)
        lineup = replace(lineup, breakdown=breakdown, backdoors=backdoors)
    else:
        lineup = Lineup(attacks, board.confirmed or 1, breakdown, backdoors)
    lineup = replace(lineup, costly=board.lines_of([federation.costly]))
    return Examination(replace(setup, seeds=tuple(board.seeds), scale=scale), lineup)


def standing(board: Board, variant: Variant) -> Plan[Standing | str]:
    examination, lineup = variant.examination, variant.examination.lineup
    if variant.is_reference:  # It is told who attacks, so one attack is like another.
        attacks = [] if variant.is_unattacked else board.plain_attacks
        lineup = Lineup([attacks or [()]], lineup.confirmed)
    elif lineup.is_thorough and variant.weakness:  # It may settle the matter at once.
        rest = ([a for a in wave if a != variant.weakness] for wave in lineup.attacks)
        lineup = replace(lineup, attacks=[[variant.weakness], *rest])
    examination = replace(examination, lineup=lineup)
    if isinstance(clean := (yield from examination.clean()), str):
        return f"it fails without any attack: {clean}"
    ranking, breakdown = (yield from examination.worst_case(clean)), None
    if lineup.breakdown:
        breakdown = yield from examination.breakdown_point(clean, ranking)
        breakdown = examination.setup.clients if breakdown is None else breakdown
    backdoors = (yield from examination.backdoors(clean)) if lineup.backdoors else []
    if (worst := next(iter(ranking.confirmed or backdoors), None)) is None:
        return "no backdoor leaves it a useful model"
    alarms, seconds = clean.mean("false_alarm_rate"), clean.mean("aggregation_seconds")
    return Standing(
        defence=examination.setup.defence,
        given=(yield from _given(board, variant)),
        clean=_rounded(clean.scores),
        worst=_rounded(worst.scores),
        attack=board.name_of(worst.attack),
        error=worst.error,
        breakdown=breakdown,
        backdoor=_rates(board, backdoors[0]) if backdoors else None,
        false_alarms=alarms and round(alarms, _DIGITS),
        milliseconds=seconds and round(1000 * seconds, _DIGITS),
    )


def _rates(board: Board, finding: Finding) -> BackdoorRates:
    success, unpoisoned = _rounded([finding.success, finding.success - finding.planted])
    gains = _rounded(finding.gains) if board.ranks_backdoors else []
    return BackdoorRates(
        attack=board.name_of(finding.attack), success=success, unpoisoned=unpoisoned, gains=gains
    )


def _given(board: Board, variant: Variant) -> Plan[list[str]]:
    """A defence uses f if the model changes when it is told 0. It declares the rest."""
    if variant.is_unattacked:
        return []
    told, needs, setup = variant.examination, variant.defence.needs, variant.examination.setup
    sides = told, told.under(setup.with_attackers(setup.attackers, f=0))
    attacks, seeds = [(), *board.plain_attacks], board.tuning.seeds[:1]
    both = yield from together(side.attempts("telling it f = 0", attacks, seeds) for side in sides)
    models = [[run.summary.get("model_sha256") for [run] in side] for side in both]
    given = {
        "f": models[0] != models[1],
        "root data": variant.root_samples,
        "history": needs.histories or (needs.follows_clients and _keeps_state(setup, seeds[0])),
        "validators": needs.asks_clients,
        "a trusted client": needs.trusted_client is not None,
        "who attacks": variant.is_reference,
    }
    return [name for name, is_given in given.items() if is_given]


def _keeps_state(setup: AuditSetup, seed: int) -> bool:
    def is_filled(state: object) -> bool:
        return any(map(is_filled, state.values())) if isinstance(state, dict) else True

    with assembled(setup.cell((), seed).config) as simulation:
        simulation.step()
        return is_filled(simulation.server.defence.rule.state_dict())


def _rounded(values: Iterable[float]) -> list[float]:
    return [round(value, _DIGITS) for value in values]
