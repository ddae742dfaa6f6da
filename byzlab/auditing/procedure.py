"""How a defence is examined, in an audit and on a board alike.

1. `clean`: the defence runs with no attack.
2. `worst_case`: each attack runs on the first seed, and the strongest then on every seed. If the
   defence has clients validate models, the attackers then lie in that role too.
3. `breakdown_point`: bisection over the number of attackers.
4. `backdoors`: as the second step, but by success among those that leave the model useful.

An audit is a board of one rule, whose `Lineup` has every attack, ends with a costlier one, and
never stops early.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from byzlab.auditing.findings import PLANNER, Finding
from byzlab.auditing.jobs import Attempt, Job, Plan
from byzlab.auditing.ruin import DECISIVE_GAIN
from byzlab.auditing.setup import AuditSetup, Lines, assembled, key_of
from byzlab.errors import InputError

Waves = Sequence[Sequence[Lines]]  # A wave runs only if those before it have left things open.

LEVELS = ("OWN_DATA", "COLLUDERS", "ALL_UPDATES", "DEFENCE")

_CONFIRMED_BY_LEVEL = _CONFIRMED_BACKDOORS = 2
_CLOSE = 0.06  # of the clean score: an adaptive attack that near the worst case is confirmed too
_HOPELESS = 0.25  # and a long shot that far from it is not
# One may pass for an honest report, and the other outweighs them all.
_VALIDATORS_LIES = "+attack.validation_shift=1", "+attack.validation_shift=30"
_USEFUL = 0.8  # of the clean score: a ruined model gives the target for any input


@dataclass(frozen=True)
class Lineup:
    attacks: Waves
    confirmed: int  # so many of the strongest run on every seed
    breakdown: Waves = ()
    backdoors: Waves = ()
    less_informed: Sequence[Lines] = ()  # run only for the worst case at each level of knowledge
    costly: Waves = ()  # run last, on every seed, until the model is at chance
    long_shots: Sequence[Lines] = ()  # run after those, and on other seeds if the first goes well
    # An audit's. It confirms the strongest at each level of knowledge and the close rivals, and
    # takes the screened attacks into the later steps.
    is_thorough: bool = False
    stops_early: bool = True  # once a model is at chance, or a backdoor is decisive
    skips_unfit: bool = False  # An attack that doesn't suit the run is passed over, and no error.


class Ranking(NamedTuple):
    """Each is worst first."""

    screened: list[Finding]  # on the first seed
    confirmed: list[Finding]  # on every seed


@dataclass(frozen=True)
class Examination:
    """One defence in one federation. No run is asked for twice."""

    setup: AuditSetup
    lineup: Lineup
    label: str = ""
    attempted: dict[tuple[Lines, int], Attempt] = field(default_factory=dict, init=False)

    def under(self, setup: AuditSetup) -> "Examination":
        return replace(self, setup=setup)

    def clean(self, seeds: Sequence[int] = ()) -> Plan[Finding | str]:
        """A text says why the defence fails."""
        [runs] = yield from self.attempts("without an attack", [()], seeds or self.setup.seeds)
        return next((str(run.ending.error) for run in runs if run.folder is None), Finding(runs))

    def worst_case(self, clean: Finding) -> Plan[Ranking]:
        """Wave by wave, until an attack holds the rule at chance on every seed."""
        lineup, seeds, is_chance = self.lineup, self.setup.seeds, self.setup.scale.is_chance
        screened: list[Finding] = []
        confirmed: list[Finding] = []
        for wave in lineup.attacks:
            latest = yield from self.findings("screening the attacks", wave, seeds[:1])
            screened = _worst_first([*screened, *latest])
            if latest and lineup.stops_early and is_chance(latest[0].score):
                confirmed += yield from self.findings("confirming", [latest[0].attack], seeds)
                if is_chance(confirmed[-1].score):
                    return Ranking(screened, _worst_first(confirmed))
        leaders = [finding.attack for finding in self._leaders(screened)]
        confirmed += yield from self.findings("confirming the strongest", leaders, seeds)
        if lineup.is_thorough and confirmed:
            rivals = self._rivals(screened, _worst_first(confirmed)[0], clean)
            rivals = [attack for attack in rivals if attack not in leaders]
            confirmed += yield from self.findings("confirming close rivals", rivals, seeds)

        def holds() -> bool:
            return bool(confirmed) and not is_chance(_worst_first(confirmed)[0].score)

        for wave in lineup.costly:
            if holds():
                confirmed += yield from self.findings("trying harder", wave, seeds)
        if holds():
            tried = yield from self.findings("trying long shots", lineup.long_shots, seeds[:1])
            within = _worst_first(confirmed)[0].merit + _HOPELESS * abs(clean.score)
            hopeful = [finding.attack for finding in tried if finding.merit < within]
            confirmed += yield from self.findings("confirming long shots", hopeful, seeds)
            screened = _worst_first([*screened, *(f for f in tried if f.attack not in hopeful)])
        if lineup.is_thorough and holds() and self.setup.asks_clients:
            confirmed += yield from self._as_validators(_worst_first(confirmed)[0].attack)
        return Ranking(screened, _worst_first(confirmed))

    def worst_node(self, ranking: Ranking) -> Plan[Finding | None]:
        """On a graph, the attack that leaves a single node worst off, which a mean may hide."""
        by_node = partial(
            sorted, key=lambda finding: finding.runs[0].sign * finding.worst_node_score
        )
        leaders = [finding.attack for finding in by_node(ranking.screened)[:_CONFIRMED_BY_LEVEL]]
        found = yield from self.findings("confirming the worst node", leaders, self.setup.seeds)
        return next(iter(by_node([*ranking.confirmed, *found])), None)

    def by_knowledge(self, ranking: Ranking) -> Plan[dict[str, Finding]]:
        """For each level of `Sees`, the worst case among attacks that see no more than that."""
        found, seeds = list(ranking.confirmed), self.setup.seeds
        other, stage = self.under(self.setup.in_details()), "attackers who know less"
        for tried in (yield from other.findings(stage, self.lineup.less_informed, seeds[:1])):
            rival = next(iter(seeing(tried.sees, _worst_first(found))), None)
            if rival is None or tried.merit < Finding(rival.runs[:1]).merit:
                found += yield from other.findings(stage, [tried.attack], seeds)
        return {level: seen[0] for level in LEVELS if (seen := seeing(level, _worst_first(found)))}

    def breakdown_point(self, clean: Finding, ranking: Ranking) -> Plan[int | None]:
        """The least number of attackers that ruins the model; None if no number does.

        It is found on the first seed, and assumes that more attackers never do less harm.
        """
        setup, waves = self.setup, list(self.lineup.breakdown)
        if setup.scale.is_chance(clean.score):
            return 0
        if self.lineup.is_thorough:
            adaptive, fixed = ([f.attack for f in part[:1]] for part in _by_kind(ranking.screened))
            waves = [[*fixed, *waves[0]], *waves[1:], adaptive]
        if not self.lineup.stops_early:  # The worst case may be a costly attack's.
            waves.append([ranking.confirmed[0].attack])
        is_ruined = setup.scale.is_ruin(ranking.confirmed[0].score, clean.score)
        holds, falls = (0, setup.attackers) if is_ruined else (setup.attackers, setup.clients)
        while falls - holds > 1:
            count = (holds + falls) // 2
            other, stage = (
                self.under(_with_attackers(setup.in_details(), count)),
                f"{count} attackers",
            )
            for wave in waves:
                found = yield from other.findings(f"trying {stage}", wave, setup.seeds[:1])
                if found and setup.scale.is_ruin(found[0].score, clean.score):
                    falls = count
                    break
            else:
                holds = count
        return falls if is_ruined or falls < setup.clients else None

    def backdoors(self, clean: Finding, screened: Sequence[Finding] = ()) -> Plan[list[Finding]]:
        """Those that were confirmed, in order of how far they exceed their never-poisoned rate."""
        lineup, seeds, waves = self.lineup, self.setup.seeds, list(self.lineup.backdoors)
        if self.setup.scale.is_chance(clean.score):
            return []
        if lineup.is_thorough:
            targeted = [(*f.attack, "success.unpoisoned=true") for f in screened if f.has_target]
            waves[0] = [*waves[0], *targeted]

        is_stealthy = partial(is_stealthy_beside, clean)
        other, found = self.under(self.setup.in_details()), list[Finding]()
        for wave in waves:
            tried = yield from other.findings("screening the backdoors", wave, seeds[:1])
            tried.sort(key=lambda finding: (-finding.planted, wave.index(finding.attack)))
            leaders, enough = list(filter(is_stealthy, tried)), len(found) + _CONFIRMED_BACKDOORS
            loudest = max(leaders, key=lambda finding: finding.success, default=None)
            for leader in leaders:
                if len(found) < enough or (lineup.is_thorough and leader is loudest):
                    whole = yield from other.findings(
                        "confirming a backdoor", [leader.attack], seeds
                    )
                    found += filter(is_stealthy, whole)
                if lineup.stops_early and found and found[-1].planted >= DECISIVE_GAIN:
                    return found[-1:]
        return sorted(found, key=lambda finding: -finding.planted)

    def findings(
        self, stage: str, attacks: Sequence[Lines], seeds: Sequence[int]
    ) -> Plan[list[Finding]]:
        """Worst first."""
        found = []
        for runs in (yield from self.attempts(stage, attacks, seeds)):
            if scored := [run for run in runs if run.has_score]:
                found.append(Finding(scored))
            if len(scored) < len(runs) and not self.lineup.skips_unfit:
                failed = next(run for run in runs if not run.has_score)
                raise InputError(
                    f"{' '.join(failed.attack)} fails by itself: {failed.ending.error}"
                )
        return _worst_first(found)

    def attempts(
        self, stage: str, attacks: Sequence[Lines], seeds: Sequence[int]
    ) -> Plan[list[list[Attempt]]]:
        """For each distinct attack, by seed."""
        attacks = list(dict.fromkeys(attacks))
        if wanted := [
            (a, seed) for a in attacks for seed in seeds if (a, seed) not in self.attempted
        ]:
            runs = yield [Job(self.setup, *pair, self.label + stage) for pair in wanted]
            self.attempted.update(zip(wanted, runs, strict=True))
        return [[self.attempted[attack, seed] for seed in seeds] for attack in attacks]

    def _as_validators(self, strongest: Lines) -> Plan[list[Finding]]:
        """That attack and the planner again, with attackers who also lie about others' updates."""
        lying = [(*attack, lie) for attack in (strongest, PLANNER) for lie in _VALIDATORS_LIES]
        tried = yield from self.findings("lying as validators", lying, self.setup.seeds[:1])
        leaders = [finding.attack for finding in tried[:_CONFIRMED_BY_LEVEL]]
        return (yield from self.findings("confirming the lies", leaders, self.setup.seeds))

    def _leaders(self, screened: list[Finding]) -> list[Finding]:
        if not self.lineup.is_thorough:
            return screened[: self.lineup.confirmed]
        adaptive, fixed = _by_kind(screened)
        by_level = [f for level in LEVELS for f in seeing(level, fixed)[:_CONFIRMED_BY_LEVEL]]
        return [*adaptive[:1], *fixed[: self.lineup.confirmed], *by_level]

    def _rivals(self, screened: list[Finding], worst: Finding, clean: Finding) -> list[Lines]:
        """The adaptive attacks that other seeds may yet show to be the strongest.

        The planner's result varies too much between seeds for the first to rule it out.
        """
        if self.setup.scale.is_chance(worst.score):
            return []
        within = worst.merit + _CLOSE * abs(clean.score)
        return [f.attack for f in _by_kind(screened)[0] if f.merit < within or f.attack == PLANNER]


def is_stealthy_beside(clean: Finding, finding: Finding) -> bool:
    """Whether it has a target, and leaves the model useful."""
    before = Finding(clean.runs[: len(finding.runs)]).merit
    is_useful = finding.merit >= before - (1 - _USEFUL) * abs(before)
    return finding.has_target and bool(is_useful or finding.error)


def seeing(level: str, findings: Iterable[Finding]) -> list[Finding]:
    """Those that see no more than that."""
    return [f for f in findings if LEVELS.index(f.sees) <= LEVELS.index(level)]


def _worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Of equals, the one with the fewest settings."""
    return sorted(findings, key=lambda finding: (finding.merit, len(finding.attack)))


def _by_kind(findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """The adaptive attacks, and the others."""
    return [f for f in findings if f.is_adaptive], [f for f in findings if not f.is_adaptive]


def _with_attackers(setup: AuditSetup, count: int) -> AuditSetup:
    """Unless the user has fixed f, the defence is told the truth, or as much of it as it takes."""
    config = setup.cell((), setup.seeds[0]).config
    if setup.is_gossip or any(key_of(line) == "f" for line in setup.federation):
        return setup.with_attackers(count, config["f"])
    for f in range(count, min(count, setup.attackers), -1):
        with suppress(InputError), assembled(config | {"num_byzantine": count, "f": f}):
            return setup.with_attackers(count, f)
    return setup.with_attackers(count, min(count, setup.attackers))
