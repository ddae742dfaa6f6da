"""The subcommands. Each is `main(argv)` in the module of its name here, imported when called."""

from importlib import import_module

# By name: its arguments and what it does, as `byzlab --help` shows them.
SUBCOMMANDS = {
    "report": ("DIR", "tables and figures of the runs in a folder"),
    "resume": ("RUN", "continue a stored run after an edit"),
}


def run_subcommand(name: str, argv: list[str]) -> None:
    import_module(f"byzlab.cli.{name}").main(argv)
