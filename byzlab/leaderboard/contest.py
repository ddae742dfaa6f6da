"""Computing a board's rows, and running stored ones again."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, product, starmap
from statistics import fmean, stdev

from byzlab.auditing.findings import Finding
from byzlab.auditing.jobs import Plan, carry_out, in_lanes, together
from byzlab.auditing.procedure import Examination
from byzlab.auditing.setup import AuditSetup, Lines, assembled, key_of
from byzlab.config.settings import digest
from byzlab.errors import InputError
from byzlab.leaderboard.board import Board
from byzlab.leaderboard.entries import Contestant
from byzlab.leaderboard.inputs import Inputs
from byzlab.leaderboard.results import Row, Standing
from byzlab.leaderboard.scoring import examination_on, standing
from byzlab.leaderboard.tuning import tune
from byzlab.store.dependencies import read_dependencies
from byzlab.store.sources import source_hashes

_RULES_AT_ONCE = 12
_SEED_DIGITS = 7  # hexadecimal
_SEEDS_TO_REFUTE = 3  # One may be bad luck.
_LEAST_TOLERANCE, _MOST_TOLERANCE = 0.01, 0.05


@dataclass(frozen=True)
class Recheck:
    """A stored accuracy or gain beside today's, each over the board's seeds."""

    rule: str
    federation: str
    attack: str
    stored: list[float]
    found: list[float]

    @property
    def tolerance(self) -> float:
        """Other hardware rounds differently, which moves a search as far as another seed would."""
        return min(max(_LEAST_TOLERANCE, stdev(self.stored)), _MOST_TOLERANCE)

    @property
    def agrees(self) -> bool:
        return abs(fmean(self.found) - fmean(self.stored)) <= self.tolerance


@dataclass(frozen=True)
class Control:
    """A row's worst attack, or a blatant one, on seeds that the board doesn't use."""

    federation: str
    first_seed: int
    attack: str
    accuracies: list[float]  # on that seed, and any that follow it
    is_refuting: bool  # It ruins the model on each, and did on none of the board's.

    def __str__(self) -> str:
        seeds = ",".join(str(self.first_seed + at) for at in range(len(self.accuracies)))
        left = f"{self.attack} leaves {fmean(self.accuracies):.1%}"
        return f"on {self.federation} with a fresh seed={seeds}, {left}"


class Contest:
    """`housekeeping` are overrides that say where and how to run."""

    def __init__(self, board: Board, housekeeping: Lines, config_dir: str | None) -> None:
        if "results_dir" not in map(key_of, housekeeping):
            housekeeping += ("results_dir=results/leaderboard",)
        self._board, self._examinations = board, dict[str, Examination]()
        self._where = housekeeping, config_dir
        for name, federation in board.federations.items():
            setup = AuditSetup.read([*federation.overrides, *housekeeping], config_dir)
            config = setup.cell((), board.seeds[0]).config
            if not config["evaluation"]["validation"]:
                raise InputError(f"rules are tuned on validation data, which {name} must hold out")
            if config["objective"]["name"] != "classification":
                raise InputError(f"a board ranks by accuracy, so {name} must be a classification")
            if setup.is_gossip and board.tuning.steps:
                raise InputError(f"tuning.steps tunes a server's step, and {name} has no server")
            # Tuning passes over a variant that a rule refuses, and would so pass over a typo.
            for variant in board.tuning.variants.values():
                AuditSetup.read([*federation.overrides, *variant, *housekeeping], config_dir)
            self._examinations[name] = examination_on(board, federation, setup)

    def compute(self, entries: Iterable[Contestant], deliver: Callable[[str, Row], None]) -> None:
        """Each row is delivered as soon as it is whole."""

        def plan(entry: Contestant) -> Plan[None]:
            read: dict[str, str] = {}
            row = yield from _noting_dependencies(self._row(entry), read)
            basis = inputs and inputs.basis(entry.settings, read)
            deliver(entry.name, row.model_copy(update={"basis": basis}))

        for name, bare in self._examinations.items():
            _refuse_unfit_attacks(self._board, name, bare.setup)
        inputs = None if self._board.is_shipped else Inputs(self._board, *self._where)
        carry_out(in_lanes(map(plan, entries), _RULES_AT_ONCE), self._board.name)

    def compare(self, rows: Mapping[str, Row]) -> list[Recheck]:
        """Each row's variant, with no attack and under its worst one."""
        comparisons = []

        def plan(rule: str, federation: str, stored: Standing) -> Plan[None]:
            bare, floored = (
                self._examinations[federation],
                self._board.federations[federation].floored,
            )
            examination = bare.under(bare.setup.with_defence(stored.defence))
            attacks = {"none": (), stored.attack: self._board.attack_named(stored.attack)}
            found = yield from examination.attempts("", [*attacks.values()], self._board.seeds)
            befores = (stored.clean, stored.worst)[: len(attacks)]
            for name, runs, before in zip(attacks, found, befores, strict=True):
                both = ([*map(floored, scores)] for scores in (before, Finding(runs).scores))
                comparisons.append(Recheck(rule, federation, name, *both))
            if stored.backdoor and stored.backdoor.gains:
                gains = stored.backdoor.gains, Finding(found[-1]).gains
                comparisons.append(Recheck(rule, federation, f"{stored.attack}, its gain", *gains))

        plans = [plan(rule, *pair) for rule, row in rows.items() for pair in row.ran.items()]
        carry_out(together(plans), self._board.name)
        return comparisons

    def on_a_fresh_seed(self, row: Row) -> list[Control]:
        """A rule can be fitted to the board's seeds, but not to one that follows from its code."""

        def plan(federation: str, stored: Standing) -> Plan[Control]:
            bare = self._examinations[federation]
            setup = bare.setup.with_defence(stored.defence).in_details()
            code = digest(source_hashes(setup.cell((), 0).config))
            first, examination = int(code[:_SEED_DIGITS], 16), bare.under(setup)
            attacks = [self._board.attack_named(stored.attack), *self._board.plain_attacks]
            is_ruin = partial(setup.scale.is_ruin, clean=fmean(stored.clean))
            worst, *_ = yield from examination.findings("a fresh seed", attacks, [first])
            if is_refuting := is_ruin(worst.score) and not any(map(is_ruin, stored.worst)):
                seeds = range(first, first + _SEEDS_TO_REFUTE)
                [worst] = yield from examination.findings("fresh seeds", [worst.attack], seeds)
                is_refuting = all(map(is_ruin, worst.scores))
            attack = self._board.name_of(worst.attack)
            return Control(federation, first, attack, worst.scores, is_refuting)

        return carry_out(together(starmap(plan, row.ran.items())), self._board.name)

    def _row(self, entry: Contestant) -> Plan[Row]:
        if entry.left_out:
            return Row(
                settings=entry.settings, standings=dict.fromkeys(self._examinations, entry.left_out)
            )
        references = []

        def in_federation(bare: Examination) -> Plan[Standing | str]:
            variant = yield from tune(self._board, bare, entry.settings, entry.is_unattacked)
            if isinstance(variant, str):
                return variant
            references.append(variant.is_reference)
            return (yield from standing(self._board, variant))

        found = yield from together(map(in_federation, self._examinations.values()))
        standings = dict(zip(self._examinations, found, strict=True))
        return Row(settings=entry.settings, standings=standings, is_reference=any(references))


def _noting_dependencies(plan: Plan[Row], read: dict[str, str]) -> Plan[Row]:
    try:
        jobs = next(plan)
        while True:
            runs = yield jobs
            for run in runs:
                read |= read_dependencies(run.folder) if run.folder else {}
            jobs = plan.send(runs)
    except StopIteration as end:
        return end.value


def _refuse_unfit_attacks(board: Board, name: str, setup: AuditSetup) -> None:
    """One that can't start would pass for an error of every rule's, and so for chance."""
    federation = board.federations[name]
    own = *federation.backdoors, federation.costly
    attacks = chain(*board.tuning.probes, *board.listed_waves, *own)
    extremes = [setup.with_attackers(count, f=0) for count in (1, setup.clients - 1)]
    pairs = [*product([setup], dict.fromkeys(attacks)), *product(extremes, federation.breakdown)]
    for where, attack in pairs:
        try:
            with assembled(where.cell(board.attacks[attack], board.seeds[0]).config):
                continue
        except InputError as error:
            place = f"{name} with num_byzantine={where.attackers}"
            raise InputError(f"the board's {attack} can't run in {place}: {error}") from error
