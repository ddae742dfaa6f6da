"""`byzlab show RUN`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from byzlab.errors import InputError
from byzlab.report.commands import command_of
from byzlab.report.overview import overview
from byzlab.report.packs import SUFFIX, folder_at, is_pack
from byzlab.report.reading import read_run


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="byzlab show",
        description="Print a run's results, its warnings and the command that repeats it.",
    )
    parser.add_argument("run", metavar="RUN", type=Path, help="the run's folder")
    folder = folder_at(parser.parse_args(argv).run.expanduser())
    inside = (
        path for pattern in ("*/config.yaml", f"*{SUFFIX}") for path in folder.path.glob(pattern)
    )
    if not folder.config.exists() and (is_pack(folder.path) or any(inside)):
        raise InputError(f"{folder.path} holds runs: name one, or try byzlab report {folder.path}")
    if folder.summary.exists():
        facts = overview(read_run(folder.path))
    else:
        command = command_of(folder.read_config())
        logged = sum(1 for _ in folder.log_lines()) if folder.rounds.exists() else 0
        facts = {"Status": f"running or interrupted, after {logged} rounds", "Resume": command}
    width = max(map(len, facts)) + 2
    for name, text in facts.items():
        print(name.ljust(width) + text.replace("\n", "\n" + " " * width))
