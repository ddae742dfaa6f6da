"""The `byzlab` command, which `python main.py` also calls.

Hydra reads the arguments, composes the configs and launches the jobs. The sweep is our own, since
Hydra's composes every cell twice and stops at the first failure.
"""

import argparse
import os
import sys
from difflib import get_close_matches
from pathlib import Path

import hydra
from hydra._internal.utils import get_args_parser
from hydra.types import RunMode

from byzlab.cli.subcommands import SUBCOMMANDS, run_subcommand, short_help
from byzlab.config.composition import Composer, admit_modules, own_folder
from byzlab.config.files import careful_reading
from byzlab.config.hydra_errors import plain_errors
from byzlab.config.options import packaged_configs
from byzlab.errors import InputError, unknown
from byzlab.runs.messages import show_messages


def main() -> None:
    if sys.version_info >= (3, 14):  # Its argparse fails on a lazy help text of Hydra 1.3's.
        argparse.HelpFormatter._get_help_string = lambda _, action: str(action.help)  # type: ignore[method-assign,unused-ignore]
    try:
        if len(sys.argv) > 1 and sys.argv[1] in SUBCOMMANDS:
            run_subcommand(sys.argv[1], sys.argv[2:])
            return
        if sys.argv[1:] in (["--help"], ["-h"], ["help"]):
            print(short_help())
            return
        if sys.argv[1:] and sys.argv[1].isalpha() and get_close_matches(sys.argv[1], SUBCOMMANDS):
            raise unknown("subcommand", sys.argv[1], SUBCOMMANDS)
        arguments = get_args_parser().parse_intermixed_args()
        with plain_errors():
            if _only_asks(arguments):
                os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves its errors to us.
                with careful_reading(own_folder(arguments.config_dir)):
                    hydra.main(str(packaged_configs()), "config", version_base="1.3")(print)()
            else:
                sys.exit(_run(arguments))
    except InputError as error:
        print("error:", *str(error).split(), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("interrupted: the same command resumes it", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # as in `byzlab --help | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _only_asks(arguments: argparse.Namespace) -> bool:
    flags = ("help", "hydra_help", "cfg", "info", "shell_completion")
    return any(getattr(arguments, flag) for flag in flags)


def _run(arguments: argparse.Namespace) -> int:
    show_messages()
    for flag in ("config_path", "experimental_rerun", "resolve", "package"):
        if getattr(arguments, flag):
            raise InputError(f"--{flag.replace('_', '-')} does not apply to a run; see --help")
    composer = Composer(
        arguments.overrides, arguments.config_dir, arguments.config_name or "config"
    )
    admit_modules(Path.cwd())
    settings = composer.hydra_settings()
    os.environ.update({name: str(value) for name, value in settings.job.env_set.items()})

    # The rest is imported late, so that --help and a misspelt option don't wait for torch.
    if arguments.multirun or (settings.mode is RunMode.MULTIRUN and not arguments.run):
        cells = composer.sweep()
        from byzlab.sweeps.sweep import run_sweep

        return 0 if run_sweep(cells, settings) else 1

    if any(override.key_or_group == "hydra/launcher" for override in composer.typed):
        raise InputError("hydra/launcher applies only to a sweep: add -m")
    config = composer.single()
    from byzlab.runs.api import run_config
    from byzlab.runs.display import closing_summary

    print(closing_summary(run_config(config)))
    return 0
