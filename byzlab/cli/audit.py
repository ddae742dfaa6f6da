"""`byzlab audit aggregator=NAME` and `byzlab audit attack=NAME`."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from byzlab.config.own_code import admit_modules
from byzlab.config.startup import quick_imports
from byzlab.runs.logs import show_messages


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="byzlab audit",
        description="Find a defence's worst case or, given attack=NAME, run that attack against "
        "the shipped defences. A killed audit resumes by the same command.",
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="as for a run; by default a fifth of the clients attack, on seed=0,1,2",
    )
    parser.add_argument("--config-dir", "-cd", help="the folder of your own modules and YAML files")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="only a shorter search for the worst case; for an attack, the five best defences",
    )
    arguments = parser.parse_intermixed_args(argv)
    show_messages()
    admit_modules(Path.cwd())
    for section in _sections(arguments.overrides, arguments.config_dir, arguments.quick):
        print(f"\n{section}", flush=True)


def _sections(overrides: Sequence[str], config_dir: str | None, is_quick: bool) -> Iterable[str]:
    with quick_imports():
        from byzlab.auditing import page
        from byzlab.auditing.audit import audit
        from byzlab.auditing.setup import key_of
        from byzlab.config.hydra_errors import plain_errors
        from byzlab.leaderboard import attack_page
        from byzlab.leaderboard.attack_audit import AttackAudit

    with plain_errors():
        names_attack = "attack" in map(key_of, overrides)
    if names_attack:
        of_attack = AttackAudit(overrides, config_dir, is_quick)
        of_attack.run()
        return attack_page.sections(of_attack)
    found = audit(overrides, config_dir, quick=is_quick)
    return [page.worst_case(found)] if is_quick else page.sections(found)
