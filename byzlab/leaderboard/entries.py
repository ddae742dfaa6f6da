"""Who competes: a shipped rule or the user's, with the settings that tuning may choose among."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from byzlab.config.composition import Composer, Config
from byzlab.config.grid import parse
from byzlab.config.hydra_errors import plain_errors
from byzlab.config.options import DEFENCE_GROUPS, option_names
from byzlab.errors import InputError, unknown
from byzlab.leaderboard.board import Board, Overrides, Record

MOST_SETTINGS = 3

_HOUSEKEEPING = ("results_dir", "data_dir", "progress", "hydra")


@dataclass(frozen=True)
class Contestant:
    name: str
    settings: list[Overrides]  # each is a whole defence; the first wins a tie
    left_out: str | None = None  # why no board runs it
    is_unattacked: bool = False


class _Rules(Record):
    settings: dict[str, list[Overrides]]
    need_a_graph: list[str]
    left_out: dict[str, str]


def entries_of(board: Board) -> dict[str, Contestant]:
    references = {n: Contestant(n, [lines], None, True) for n, lines in board.references.items()}
    unfit = () if board.has_a_graph else _rules().need_a_graph
    shipped = [name for name in option_names("aggregator") if name not in unfit]
    rules = shipped if board.rules is None else board.rules
    composed = {name: Contestant(name, [lines]) for name, lines in board.compositions.items()}
    return references | {name: _shipped(name) for name in rules} | composed


def divide(overrides: Sequence[str]) -> tuple[Overrides, Overrides]:
    """Those that name a defence, and those that say where and how to run. Others are refused."""
    with plain_errors():
        keys = [parse(line).key_or_group.replace("/", ".").partition(".")[0] for line in overrides]
    keyed = list(zip(keys, overrides, strict=True))
    for key, line in keyed:
        if key == "board":
            raise InputError(f"a board goes by its name alone: {line.partition('=')[2]}")
        if key not in (*DEFENCE_GROUPS, *_HOUSEKEEPING):
            raise InputError(
                f"a board's threat model is fixed, so it takes only aggregator, pre and repair, "
                f"and not {line}: `byzlab audit` takes any setting"
            )
    defence = tuple(line for key, line in keyed if key in DEFENCE_GROUPS)
    return defence, tuple(line for key, line in keyed if key in _HOUSEKEEPING)


def typed_entry(defence: Overrides, config_dir: str | None) -> Contestant:
    """A sweep over the rule's parameters gives its settings."""
    with plain_errors():
        cells, bare = Composer(defence, config_dir).sweep(), Composer((), config_dir).single()
    for cell in cells:
        differing = (key for key, value in cell.config.items() if value != bare.get(key))
        if changed := [key for key in differing if key not in DEFENCE_GROUPS]:
            raise InputError(f"a board's threat model is fixed, but this option sets {changed[0]}")
    name, *others = dict.fromkeys(_name_of(cell.config) for cell in cells)
    if others:
        raise InputError(f"enter one rule at a time, not {name} and {others[0]}")
    if len(cells) > MOST_SETTINGS:
        raise InputError(
            f"a rule is tuned among {MOST_SETTINGS} settings at most, not {len(cells)}"
        )
    if defence == (f"aggregator={name}",):
        return Contestant(name, _shipped(name).settings)
    return Contestant(name, [tuple(cell.overrides) for cell in cells])


def named_entries(board: Board, defence: Overrides) -> list[Contestant]:
    """The board's own rules that `aggregator=a,b` names."""
    entries, (key, _, names) = entries_of(board), defence[0].partition("=")
    if key != "aggregator" or defence[1:]:
        raise InputError(
            f"only the board's own rules are stored, as in aggregator=A,B, "
            f"and not {' '.join(defence)}"
        )
    for name in set(names.split(",")) - set(entries):
        raise unknown(f"rule of {board.name}", name, entries)
    return [entries[name] for name in dict.fromkeys(names.split(","))]


def _name_of(config: Config) -> str:
    rule, repair = config["aggregator"]["name"], config["repair"]["name"]
    return str(rule if repair == "none" else f"{rule}+{repair}")


def _shipped(name: str) -> Contestant:
    settings = [
        (f"aggregator={name}", *(f"aggregator.{line}" for line in lines))
        for lines in _rules().settings.get(name, [()])
    ]
    return Contestant(name, settings, _rules().left_out.get(name))


@cache
def _rules() -> _Rules:
    return _Rules.model_validate(
        yaml.safe_load(Path(__file__).with_name("rules.yaml").read_bytes())
    )
