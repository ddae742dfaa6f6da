"""Computing a board's rows, and running stored ones again."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, product
from statistics import fmean, stdev

from byzlab.auditing.setting import Lines, Setting, assembled, key_of
from byzlab.errors import InputError
from byzlab.leaderboard.board import Board
from byzlab.leaderboard.bout import CLEAN, Bout
from byzlab.leaderboard.entries import Entry
from byzlab.leaderboard.inputs import Inputs
from byzlab.leaderboard.plans import Plan, carry_out, together
from byzlab.leaderboard.results import Row, Standing
from byzlab.leaderboard.scoring import standing
from byzlab.leaderboard.tuning import is_reference, tune
from byzlab.runs.dependencies import read_dependencies

_RULES_AT_ONCE = 12
_LEAST_TOLERANCE, _MOST_TOLERANCE = 0.01, 0.05


@dataclass(frozen=True)
class Comparison:
    """A stored accuracy beside today's, each over the board's seeds."""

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


class Contest:
    """`housekeeping` are overrides that say where and how to run."""

    def __init__(self, board: Board, housekeeping: Lines, config_dir: str | None) -> None:
        if "results_dir" not in map(key_of, housekeeping):
            housekeeping += ("results_dir=results/leaderboard",)
        self._board, self._bouts = board, dict[str, Bout]()
        self._where = housekeeping, config_dir
        for name, federation in board.federations.items():
            setting = Setting.read([*federation.overrides, *housekeeping], config_dir)
            config = setting.cell((), board.seeds[0]).config
            if not config["evaluation"]["validation"]:
                raise InputError(f"rules are tuned on validation data, which {name} must hold out")
            if config["objective"]["name"] != "classification":
                raise InputError(f"a board ranks by accuracy, so {name} must be a classification")
            # Tuning passes over a variant that a rule refuses, and would so pass over a typo.
            for variant in board.tuning.variants.values():
                Setting.read([*federation.overrides, *variant, *housekeeping], config_dir)
            self._bouts[name] = Bout(board, federation, setting)

    def compute(self, entries: Iterable[Entry], deliver: Callable[[str, Row], None]) -> None:
        """Each row is delivered as soon as it is whole."""

        def plan(entry: Entry) -> Plan[None]:
            read: dict[str, str] = {}
            row = yield from _noting_dependencies(self._row(entry), read)
            basis = inputs and inputs.basis(entry.settings, read)
            deliver(entry.name, row.model_copy(update={"basis": basis}))

        for name, bout in self._bouts.items():
            _refuse_unfit_attacks(name, bout)
        inputs = None if self._board.is_shipped else Inputs(self._board, *self._where)
        carry_out(map(plan, entries), _RULES_AT_ONCE, self._board.name)

    def compare(self, rows: Mapping[str, Row]) -> list[Comparison]:
        """Each row's variant, with no attack and under its worst one."""
        comparisons = []

        def plan(rule: str, federation: str, stored: Standing) -> Plan[None]:
            bare = self._bouts[federation]
            bout = bare.under(bare.setting.with_defence(stored.defence))
            scores = yield from bout.scores([CLEAN, stored.attack], self._board.seeds)
            for score, before in zip(scores, (stored.clean, stored.worst), strict=True):
                both = ([*map(bare.federation.floored, v)] for v in (before, score.accuracies))
                comparisons.append(Comparison(rule, federation, score.attack or "none", *both))

        plans = [plan(rule, *pair) for rule, row in rows.items() for pair in row.ran.items()]
        carry_out(plans, len(plans), self._board.name)
        return comparisons

    def _row(self, entry: Entry) -> Plan[Row]:
        if entry.left_out:
            return Row(
                settings=entry.settings, standings=dict.fromkeys(self._bouts, entry.left_out)
            )
        references = []

        def in_federation(bare: Bout) -> Plan[Standing | str]:
            variant = yield from tune(bare, entry.settings)
            if isinstance(variant, str):
                return variant
            references.append(is_reference(variant.defence))
            return (yield from standing(variant))

        found = yield from together(map(in_federation, self._bouts.values()))
        standings = dict(zip(self._bouts, found, strict=True))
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


def _refuse_unfit_attacks(name: str, bare: Bout) -> None:
    """One that can't start would pass for an error of every rule's, and so for chance."""
    board, federation, setting = bare.board, bare.federation, bare.setting
    attacks = chain(*board.tuning.probes, *board.waves, *federation.backdoors)
    extremes = [setting.with_attackers(count, f=0) for count in (1, setting.clients - 1)]
    pairs = [*product([setting], dict.fromkeys(attacks)), *product(extremes, federation.breakdown)]
    for where, attack in pairs:
        try:
            with assembled(where.cell(board.attacks[attack], board.seeds[0]).config):
                continue
        except InputError as error:
            place = f"{name} with num_byzantine={where.attackers}"
            raise InputError(f"the board's {attack} can't run in {place}: {error}") from error
