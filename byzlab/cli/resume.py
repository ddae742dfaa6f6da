"""`byzlab resume DIR [rounds=N]`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from byzlab.config.own_code import admit_modules
from byzlab.errors import InputError
from byzlab.runs.logs import show_messages


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="byzlab resume",
        description="Continue a stored run, even if it has finished or its code has changed.",
    )
    parser.add_argument("dir", metavar="DIR", help="the run's folder, which holds config.yaml")
    parser.add_argument(
        "overrides", nargs="*", metavar="rounds=N", help="go on to round N, in a new folder"
    )
    parser.add_argument("--config-dir", help="where its own modules are, if they have moved")
    arguments = parser.parse_intermixed_args(argv)
    if others := [word for word in arguments.overrides if Path(word, "config.yaml").is_file()]:
        raise InputError(f"{1 + len(others)} runs were given, such as {others[0]}: name one")
    show_messages()
    admit_modules(Path.cwd())
    from byzlab.runs.api import resume
    from byzlab.runs.display import closing_summary

    print(closing_summary(resume(arguments.dir, arguments.overrides, arguments.config_dir)))
