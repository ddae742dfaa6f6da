"""`byzlab resume DIR`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from byzlab.config.composition import admit_modules
from byzlab.runs.logs import show_messages


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="byzlab resume",
        description="Continue a stored run in its folder, even if the code has changed since.",
    )
    parser.add_argument("dir", metavar="DIR", help="the run's folder, which holds config.yaml")
    parser.add_argument("--config-dir", help="where its own modules are, if they have moved")
    arguments = parser.parse_args(argv)
    show_messages()
    admit_modules(Path.cwd())
    from byzlab.runs.api import resume
    from byzlab.runs.display import closing_summary

    print(closing_summary(resume(arguments.dir, arguments.config_dir)))
