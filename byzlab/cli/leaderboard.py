"""`byzlab leaderboard`, and `byzlab leaderboard aggregator=NAME`."""

import argparse
import random
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from rich.console import Console

from byzlab.config.own_code import admit_modules
from byzlab.errors import InputError
from byzlab.leaderboard.board import Board, Overrides, shipped_boards
from byzlab.leaderboard.entries import divide, entries_of, named_entries, typed_entry
from byzlab.leaderboard.ranking import places
from byzlab.leaderboard.results import Row, is_stale, read_rows, results_path, write_row
from byzlab.leaderboard.sheets import DOUBT, sheets
from byzlab.report.formats import latex, markdown, show
from byzlab.runs.logs import show_messages

if TYPE_CHECKING:
    from byzlab.leaderboard.contest import Contest

_CHECKED = 3


def main(argv: Sequence[str]) -> None:
    arguments = _parser().parse_intermixed_args(argv)
    names = [word for word in arguments.words if "=" not in word]
    if len(names) > 1:
        raise InputError(f"name one board, not {names[0]} and {names[1]}")
    board = Board.read(names[0] if names else "quick")
    defence, housekeeping = divide([word for word in arguments.words if "=" in word])
    if arguments.top is not None and arguments.top < 1:
        raise InputError(f"--top must be 1 or more, not {arguments.top}")
    if not (defence or arguments.update or arguments.check) and (
        housekeeping or arguments.config_dir
    ):
        unused = housekeeping[0] if housekeeping else "--config-dir"
        raise InputError(f"{unused} has no effect, since nothing runs: add aggregator=NAME")
    if arguments.check and (arguments.top or arguments.details or arguments.format != "text"):
        raise InputError("--check prints no board, so --top, --details and --format have no effect")
    if is_stale(board) and not arguments.update:
        raise InputError(
            f"{results_path(board)} holds results for another definition of {board.name}: "
            "--update computes them again"
        )
    show_messages()
    if arguments.update:
        _update(board, defence, housekeeping, arguments.config_dir)
    rows = read_rows(board)
    arguments.changes = _changes(board, rows, housekeeping, arguments.config_dir)
    if "data" in arguments.changes.values() and not arguments.update:
        raise InputError(
            f"{results_path(board)} holds results for other data than {board.name} now has: "
            "--update computes them again"
        )
    if defence and not (arguments.update or arguments.check):
        _enter(board, rows, defence, housekeeping, arguments)
    elif not rows:
        raise InputError(f"no results of {board.name} are stored: --update computes them")
    elif arguments.check:
        _check(board, rows, defence, housekeeping, arguments.config_dir)
    else:
        _print(board, rows, arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="byzlab leaderboard",
        description="Print a board, or run one rule on it and print its rank.",
    )
    parser.add_argument(
        "words",
        nargs="*",
        metavar="[BOARD] KEY=VALUE",
        help=f"{', '.join(shipped_boards())} (by default quick), or a YAML file; then your "
        "aggregator, pre and repair, with up to three settings to tune among, as in "
        "aggregator.tau=1,3,10",
    )
    parser.add_argument("--config-dir", "-cd", help="the folder of your own modules and YAML files")
    parser.add_argument("--format", choices=["text", "markdown", "latex"], default="text")
    parser.add_argument("--top", type=int, metavar="N", help="only the first N rules, and yours")
    parser.add_argument(
        "--details",
        action="store_true",
        help="also each federation's table, and the commands that replay the worst cases",
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--check",
        action="store_true",
        help=f"run {_CHECKED} random rows again, or those of aggregator=A,B, and compare",
    )
    action.add_argument(
        "--update",
        action="store_true",
        help="compute and store the missing or outdated rows, or those of aggregator=A,B",
    )
    return parser


def _changes(
    board: Board, rows: Mapping[str, Row], housekeeping: Overrides, config_dir: str | None
) -> Mapping[str, str]:
    """What has changed since each row was stored. Shipped boards leave this test to `--check`."""
    if board.is_shipped or not rows:
        return {}
    admit_modules(Path.cwd())
    from byzlab.leaderboard.inputs import changes

    return changes(board, rows, housekeeping, config_dir)


def _contest(board: Board, housekeeping: Overrides, config_dir: str | None) -> "Contest":
    admit_modules(Path.cwd())
    from byzlab.leaderboard.contest import Contest

    return Contest(board, housekeeping, config_dir)


def _enter(
    board: Board,
    rows: Mapping[str, Row],
    defence: Overrides,
    housekeeping: Overrides,
    arguments: argparse.Namespace,
) -> None:
    admit_modules(Path.cwd())
    entry, found = typed_entry(defence, arguments.config_dir), dict[str, Row]()
    print(f"running {entry.name} on {board.name}", file=sys.stderr)
    contest = _contest(board, housekeeping, arguments.config_dir)
    contest.compute([entry], found.__setitem__)
    row = found[entry.name]
    if not row.ran:
        reason = next(iter(row.standings.values()))
        raise InputError(f"{entry.name} can't run on {board.name}: {reason}")
    is_other = entry.name in rows and rows[entry.name].settings != row.settings
    own = f"{entry.name} (yours)" if is_other else entry.name
    controls = [] if board.ranks_backdoors else contest.on_a_fresh_seed(row)
    if refuting := next((control for control in controls if control.is_refuting), None):
        row = row.model_copy(update={"refutation": str(refuting)})
    rows = {**rows, own: row}
    _print(board, rows, arguments, own)
    ranks = places(board, rows, list(board.federations))
    verdict = f"{own} has no tier"
    if place := ranks.get(own):
        league = [other for other in ranks.values() if other.has_root == place.has_root]
        verdict = (
            f"{own} is in tier {place.tier} of {league[-1].tier}, among {len(league)} rules "
            f"{'with' if place.has_root else 'without'} root data"
        ) + f": it is {DOUBT}" * place.is_doubtful
    commands = [] if arguments.details else _commands(board, {own: row}, arguments.config_dir)
    _remark(arguments, *commands, *map(str, controls), verdict)


def _update(
    board: Board, defence: Overrides, housekeeping: Overrides, config_dir: str | None
) -> None:
    rows = read_rows(board)
    stored = rows.keys() - _changes(board, rows, housekeeping, config_dir)
    missing = [entry for name, entry in entries_of(board).items() if name not in stored]
    entries = named_entries(board, defence) if defence else missing
    done = []

    def store(name: str, row: Row) -> None:
        write_row(board, name, row)
        done.append(name)
        print(f"stored {name}, {len(done)} of {len(entries)}", file=sys.stderr)

    # Progress is hidden when output is redirected, since it would print hundreds of lines.
    quiet = () if sys.stderr.isatty() else ("progress=false",)
    if entries:
        _contest(board, (*quiet, *housekeeping), config_dir).compute(entries, store)


def _check(
    board: Board,
    rows: Mapping[str, Row],
    defence: Overrides,
    housekeeping: Overrides,
    config_dir: str | None,
) -> None:
    ran = [name for name, row in rows.items() if row.ran]
    names = random.sample(ran, min(_CHECKED, len(ran)))
    if defence:
        names = [entry.name for entry in named_entries(board, defence)]
    if absent := [name for name in names if name not in ran]:
        raise InputError(f"{board.name} has no numbers for {absent[0]}")
    if any(line.startswith("results_dir") for line in housekeeping):
        raise InputError("--check reuses and keeps no run, so results_dir has no effect")
    # A cluster's nodes share the working folder, but each has its own folder for temporary files.
    shared = Path.cwd() if any("hydra/launcher" in line for line in housekeeping) else None
    with tempfile.TemporaryDirectory(prefix="byzlab-check-", dir=shared) as scratch:
        contest = _contest(board, (*housekeeping, f"results_dir='{scratch}'"), config_dir)
        comparisons = contest.compare({name: rows[name] for name in names})
    for c in comparisons:
        figures = f"{fmean(c.stored):.1%} stored, {fmean(c.found):.1%} now"
        figures += f", {100 * c.tolerance:.1f} points allowed"
        verdict = "agrees" if c.agrees else "DIFFERS"
        print(f"{verdict:8}{c.rule} on {c.federation} under {c.attack}: {figures}")
    if not all(comparison.agrees for comparison in comparisons):
        sys.exit(1)


def _print(
    board: Board, rows: Mapping[str, Row], arguments: argparse.Namespace, own: str | None = None
) -> None:
    changes = {name: change for name, change in arguments.changes.items() if name != own}
    for label, table in sheets(board, rows, arguments.details, arguments.top, own, changes).items():
        if arguments.format == "text":
            show(table, Console())
        elif arguments.format == "markdown":
            print(markdown(table))
        else:
            print(latex(table, f"board {label}"))
    if arguments.details:
        _remark(arguments, *_commands(board, rows, arguments.config_dir))


def _commands(board: Board, rows: Mapping[str, Row], config_dir: str | None) -> list[str]:
    return [
        f"# {name} on {federation}\n{board.command(federation, s.defence, s.attack, config_dir)}"
        for name, row in rows.items()
        for federation, s in row.ran.items()
    ]


def _remark(arguments: argparse.Namespace, *lines: str) -> None:
    """Print a note, on stderr if the table is Markdown or LaTeX and so may be redirected."""
    print("", *lines, sep="\n", file=sys.stdout if arguments.format == "text" else sys.stderr)
