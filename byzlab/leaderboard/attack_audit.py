"""One attack against the shipped defences, beside the strongest known one that sees no more."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from byzlab.auditing import lineup
from byzlab.auditing.findings import Finding
from byzlab.auditing.jobs import Plan, carry_out, together
from byzlab.auditing.procedure import LEVELS, Examination, Lineup, is_stealthy_beside
from byzlab.auditing.setup import AuditSetup, Lines, assembled, key_of
from byzlab.config.composition import Composer
from byzlab.config.grid import parse
from byzlab.config.hydra_errors import plain_errors
from byzlab.config.options import DEFENCE_GROUPS, option_names
from byzlab.errors import InputError
from byzlab.leaderboard.board import Board
from byzlab.leaderboard.ranking import places
from byzlab.leaderboard.results import read_rows
from byzlab.report.statistics import ALPHA, clearly_better

if TYPE_CHECKING:
    import pandas as pd

BEST_FEW = 5

_BOARD = "quick"
_RESULTS_DIR = "results_dir=results/attack_audit"
_UNPOISONED = "success.unpoisoned=true"
_CONFIRMED = 2
_RESOLUTION = 0.001


class Kind(NamedTuple):
    sees: str
    has_target: bool


@dataclass(frozen=True)
class Comparison:
    """Under one defence. `known` is None if no known attack applies, or keeps the model useful."""

    defence: Lines
    clean: Finding
    own: Finding
    known: Finding | None

    @property
    def verdict(self) -> str:
        """By a paired t-test over the seeds."""
        scale = self.own.runs[0].setup.scale
        if scale.is_chance(self.clean.score):
            return "no model to attack"
        if self.own.has_target and not is_stealthy_beside(self.clean, self.own):
            return "ruins the model"
        if self.known is None:
            return "no rival"
        if scale.is_chance(self.own.score) and scale.is_chance(self.known.score):
            return "tie"
        harms = {"stronger": _harms(self.own), "weaker": _harms(self.known)}
        return next((first for first, _ in clearly_better(harms, _RESOLUTION, ALPHA)), "tie")


def audit_attack(overrides: Sequence[str], config_dir: str | Path | None = None) -> "AttackAudit":
    """Run the attack that these overrides name against the shipped defences. See docs/audit.md."""
    found = AttackAudit(overrides, config_dir)
    found.run()
    return found


class AttackAudit:
    """`comparisons` has each defence by name, or the reason why there is nothing to compare."""

    def __init__(
        self, overrides: Sequence[str], config_dir: str | Path | None, is_quick: bool = False
    ) -> None:
        if isinstance(overrides, str):
            raise InputError(f"overrides must be a list of strings, such as {overrides.split()}")
        with plain_errors():
            keyed = [(key_of(line), line) for line in overrides]
            self.attack: Lines = tuple(line for key, line in keyed if key == "attack")
            if swept := [line for line in self.attack if parse(line).is_sweep_override()]:
                raise InputError(f"{swept[0]} gives several values: audit one attack at a time")
        if any(key == "scenario" for key, _ in keyed):
            raise InputError("an audit takes one attack, and no scenario")
        typed = tuple(line for key, line in keyed if key in DEFENCE_GROUPS)
        others = [line for line in overrides if line not in (*self.attack, *typed)]
        board = Board.read(_BOARD)
        self.setup = AuditSetup.read(_federation(board, others), config_dir)
        self.kind, self._is_quick = self._kind_of(self.attack), is_quick
        tuned = _defences(board, typed, config_dir, BEST_FEW if is_quick else None)
        self.defences = {name: _without(lines, _keys(others)) for name, lines in tuned.items()}
        self.comparisons: dict[str, Comparison | str] = {}

    def __repr__(self) -> str:
        return f"<Audit of {' '.join(self.attack)} against {len(self.comparisons)} defences>"

    @cached_property
    def rivals(self) -> list[Lines]:
        """The shipped attacks of its kind that suit the data, and see no more than it does."""
        quick, costly = lineup.options(self.setup)
        every = [*quick, *costly, *lineup.LESS_INFORMED, *lineup.adaptive_attacks(self.setup)]
        every += [] if self._is_quick else lineup.unrolled_forms(self.setup)
        shipped = {f"attack={name}" for name in option_names("attack")}
        return [a for a in every if a[0] in shipped and a != self.attack and self._is_rival(a)]

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each defence that it could be run against."""
        import pandas as pd

        def row(name: str, found: Comparison) -> dict[str, object]:
            fields: dict[str, object] = {"defence": name, "clean": found.clean.score}
            for side, finding in (("own", found.own), ("known", found.known)):
                fields[side] = finding and finding.score
                if self.kind.has_target:
                    fields[f"{side}_gain"] = finding and finding.planted
            known = found.known and found.known.name.removesuffix(f" {_UNPOISONED}")
            return fields | {"known_attack": known, "verdict": found.verdict}

        return pd.DataFrame(row(name, found) for name, found in self.compared())

    def compared(self) -> Iterator[tuple[str, Comparison]]:
        return ((n, c) for n, c in self.comparisons.items() if isinstance(c, Comparison))

    def run(self) -> None:
        def plan(name: str) -> Plan[None]:
            self.comparisons[name] = yield from self._compare(self.defences[name])

        carry_out(together(map(plan, self.defences)))
        self.comparisons = {name: self.comparisons[name] for name in self.defences}

    def _compare(self, defence: Lines) -> Plan[Comparison | str]:
        setup, extra = self.setup.with_defence(defence), (_UNPOISONED,) * self.kind.has_target
        rivals = [(*attack, *extra) for attack in self.rivals]
        # The costly ones are spared where a cheap one has left the model at chance.
        waves = [[a for a in rivals if _rehearses(a) is costly] for costly in (False, True)]
        examination = Examination(setup, Lineup(waves, _CONFIRMED, (), waves, skips_unfit=True))
        if isinstance(clean := (yield from examination.clean()), str):
            return clean
        [runs] = yield from examination.attempts(
            "your attack", [(*self.attack, *extra)], setup.seeds
        )
        if failed := [run for run in runs if not run.has_score]:
            return f"the attack fails: {failed[0].ending.error}"
        if self.kind.has_target:
            known = yield from examination.backdoors(clean)
        else:
            known = (yield from examination.under(setup.in_details()).worst_case(clean)).confirmed
        for folder in filter(None, (run.folder for best in known[:1] for run in best.runs)):
            _bring_forward(folder.path)
        return Comparison(defence, clean, Finding(runs), next(iter(known), None))

    def _kind_of(self, attack: Lines) -> Kind:
        with assembled(self.setup.cell(attack, self.setup.seeds[0]).config) as simulation:
            adversary = simulation.adversary
            if not adversary.byzantine:
                raise InputError(f"{' '.join(attack) or 'attack=none'} has no attackers to audit")
            return Kind(adversary.groups[0].attack.sees.name, bool(adversary.success_sets()))

    def _is_rival(self, attack: Lines) -> bool:
        try:
            sees, has_target = self._kind_of(attack)
        except InputError:
            return False
        sees_less = LEVELS.index(sees) <= LEVELS.index(self.kind.sees)
        return sees_less and has_target == self.kind.has_target


def _federation(board: Board, typed: Sequence[str]) -> list[str]:
    """The board's, less what is typed and what suits only the board's own task."""
    keys = _keys(typed)
    keys |= {"num_byzantine"} if "num_clients" in keys else set()
    keys |= {"model", "local"} if {"dataset", "model"} & keys else set()
    [federation] = board.federations.values()
    return [*_without((*federation.overrides, _RESULTS_DIR), keys), *typed]


def _keys(lines: Sequence[str]) -> set[str]:
    return {parse(line).key_or_group for line in lines}


def _without(lines: Lines, keys: set[str]) -> Lines:
    """A group's key stands for its parameters too."""
    return tuple(line for line in lines if not {key_of(line), parse(line).key_or_group} & keys)


def _defences(
    board: Board, typed: Lines, config_dir: str | Path | None, most: int | None
) -> dict[str, Lines]:
    """The board's best first. One that is named alone gets the board's tuning too."""
    rows, [federation] = read_rows(board), board.federations
    tuned = {n: rows[n].ran[federation].defence for n in places(board, rows, [federation])}
    if not typed:
        return dict(list(tuned.items())[:most])
    with plain_errors():
        cells = [tuple(cell.overrides) for cell in Composer(typed, config_dir).sweep()]
    names = [" ".join(lines).removeprefix("aggregator=") for lines in cells]
    return {name: tuned.get(name, lines) for name, lines in zip(names, cells, strict=True)}


def _bring_forward(run: Path) -> None:
    """Out of the details, so that a report of the folder shows the strongest rival too."""
    if not (copy := run.parent.with_name(run.name)).exists():
        with suppress(OSError), TemporaryDirectory(dir=run.parent) as scratch:
            Path(shutil.copytree(run, Path(scratch, run.name))).rename(copy)


def _rehearses(attack: Lines) -> bool:
    return attack[0].removeprefix("attack=").startswith(("planner", "search", "unrolled"))


def _harms(finding: Finding) -> dict[int, float]:
    """By seed. A destroyed model that has no score counts as very bad, and not as infinitely so."""
    if finding.has_target:
        return {run.seed: gain for run, gain in zip(finding.runs, finding.gains, strict=True)}
    pairs = zip(finding.runs, finding.scores, strict=True)
    return {run.seed: min(-run.sign * score, 1e100) for run, score in pairs}
