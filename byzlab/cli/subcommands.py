"""The subcommands. Each is `main(argv)` in the module of its name here, imported when called."""

from importlib import import_module

# By name: its arguments and what it does, as `byzlab --help` shows them.
SUBCOMMANDS = {
    "audit": ("KEY=VALUE...", "find a defence's worst case, or rate an attack"),
    "leaderboard": ("", "which defences hold, and where yours ranks"),
    "report": ("DIR", "tables and figures of the runs in a folder"),
    "show": ("RUN", "one run's results, warnings and command"),
    "resume": ("RUN", "continue a stored run, to rounds=N if given"),
    "pack": ("DIR", "results and their code in one file, for reviewers"),
    "verify": ("FILE", "check such a file, and rerun some of its runs"),
    "list": ("[GROUP]", "the defences, attacks, datasets and other options"),
    "new": ("KIND NAME", "start your own defence, attack or objective"),
}


_HELP = """\
byzlab: federated learning under Byzantine attack

  byzlab aggregator=krum attack=alie num_byzantine=4    one run
  byzlab -m aggregator=mean,krum seed=0,1,2             a sweep

{subcommands}

  --config-dir DIR        add your own options
  --cfg job               print every setting, and run nothing
  --hydra-help            Hydra's other flags

Often set: dataset, model, partition, aggregator, pre, repair, attack, rounds,
num_clients, num_byzantine, seed, local.lr and results_dir.
--help after a subcommand or a key=value shows its own settings."""


def short_help() -> str:
    calls = {f"{name} {arguments}": purpose for name, (arguments, purpose) in SUBCOMMANDS.items()}
    lines = (f"  byzlab {call:<16} {purpose}" for call, purpose in calls.items())
    return _HELP.format(subcommands="\n".join(lines))


def run_subcommand(name: str, argv: list[str]) -> None:
    import_module(f"byzlab.cli.{name}").main(argv)
