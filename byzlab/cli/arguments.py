"""Hydra's flags, which `byzlab` takes as any Hydra app does."""

import argparse

import hydra

_QUESTIONS = ("help", "hydra_help", "cfg", "info", "shell_completion")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="byzlab", add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--version", action="version", version=f"Hydra {hydra.__version__}")
    for switch in ("--help -h", "--hydra-help", "--resolve", "--run -r", "--multirun -m"):
        parser.add_argument(*switch.split(), action="store_true")
    parser.add_argument("--shell-completion", "-sc", action="store_true")
    for option in ("--cfg -c", "--package -p", "--config-path -cp", "--config-name -cn"):
        parser.add_argument(*option.split())
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--experimental-rerun")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    return parser.parse_intermixed_args()


def only_asks(arguments: argparse.Namespace) -> bool:
    """Whether the command only asks for information, as --help does, and runs nothing."""
    return any(getattr(arguments, flag) for flag in _QUESTIONS)
