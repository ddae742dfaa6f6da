"""`byzlab list [GROUP]`."""

import argparse
import shutil
import textwrap
from collections.abc import Sequence

from byzlab.cli.catalogue import option_files, options_of
from byzlab.config.own_code import admit_modules, own_folder

_OTHER_WORDS = {"defence": "aggregator", "defense": "aggregator"}


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="byzlab list",
        description="Name every group's options, or describe those of one group.",
    )
    parser.add_argument("group", nargs="?", metavar="GROUP", help="such as aggregator or attack")
    parser.add_argument("--config-dir", metavar="DIR", help="a folder of your own options")
    arguments = parser.parse_args(argv)
    if (folder := own_folder(arguments.config_dir)) is not None:
        admit_modules(folder)
    groups = option_files(folder)
    if arguments.group is None:
        width = shutil.get_terminal_size().columns
        for group, files in groups.items():
            print(textwrap.fill(f"{group}: {', '.join(files)}", width, subsequent_indent="    "))
        print("\n`byzlab list GROUP` describes a group's options.")
        return
    word = arguments.group if arguments.group in groups else arguments.group.removesuffix("s")
    options = options_of(_OTHER_WORDS.get(word, word), folder)
    rows = [(o.name, o.source, o.conditions, o.purpose) for o in options]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        columns = (text.ljust(width) for text, width in zip(row, widths, strict=True) if width)
        print("  ".join(columns).rstrip())
