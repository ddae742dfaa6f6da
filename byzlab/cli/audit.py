"""`byzlab audit aggregator=NAME`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from byzlab.config.composition import admit_modules
from byzlab.config.startup import quick_imports
from byzlab.runs.logs import show_messages


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="byzlab audit",
        description="Find a defence's worst case. A killed audit resumes by the same command.",
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="as for a run, without an attack; by default a fifth of the clients attack, on "
        "seed=0,1,2",
    )
    parser.add_argument("--config-dir", "-cd", help="the folder of your own modules and YAML files")
    parser.add_argument("--quick", action="store_true", help="stop after the worst case")
    arguments = parser.parse_intermixed_args(argv)
    show_messages()
    admit_modules(Path.cwd())
    with quick_imports():
        from byzlab.auditing import page
        from byzlab.auditing.audit import Audit
        from byzlab.auditing.record import write_record
        from byzlab.auditing.setup import AuditSetup

    setting = AuditSetup.read(arguments.overrides, arguments.config_dir)
    write_record(audit := Audit(setting))
    for section in [page.worst_case(audit)] if arguments.quick else page.sections(audit):
        print(f"\n{section}", flush=True)
