"""The `byzlab` command, which `python main.py` also calls."""

import argparse
import os
import sys
from difflib import get_close_matches

from byzlab.cli.subcommands import SUBCOMMANDS, run_subcommand, short_help
from byzlab.config.startup import own_the_process, quick_imports, write_utf8
from byzlab.errors import InputError, unknown


def main() -> None:
    if sys.version_info >= (3, 14):  # Its argparse fails on a lazy help text of Hydra 1.3's.
        argparse.HelpFormatter._get_help_string = lambda _, action: str(action.help)  # type: ignore[method-assign,unused-ignore]
    if "torch" not in sys.modules:  # Otherwise a script has called this, and may have patched us.
        own_the_process()
    write_utf8()
    try:
        if len(sys.argv) > 1 and sys.argv[1] in SUBCOMMANDS:
            run_subcommand(sys.argv[1], sys.argv[2:])
            return
        if sys.argv[1:] in (["--help"], ["-h"], ["help"]):
            print(short_help())
            return
        if sys.argv[1:] and sys.argv[1].isalpha() and get_close_matches(sys.argv[1], SUBCOMMANDS):
            raise unknown("subcommand", sys.argv[1], SUBCOMMANDS)
        with quick_imports():
            from byzlab.cli import running
        sys.exit(running.main())
    except InputError as error:
        print("error:", *str(error).split(), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("interrupted: the same command resumes it", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # as in `byzlab --help | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
