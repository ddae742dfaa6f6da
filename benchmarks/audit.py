"""The audit against rules with a planted flaw, beside the attack that knows each flaw.

python -m benchmarks.audit [--seeds 0,1,2] [RULE ...]
"""

import argparse
import tempfile

import byzlab
from benchmarks.flawed import FEDERATION, flawed_rules


def main() -> None:
    rules = flawed_rules()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=list(rules))
    parser.add_argument("--seeds", default="0")
    arguments = parser.parse_args()
    print("| Rule | Clean | Fixed attacks | Tailored attack | Audit |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.rules:
            defence, tailored = rules[name]
            common = [*FEDERATION, *defence, f"results_dir={folder}", "progress=false"]
            audit = byzlab.audit([*common, f"seed={arguments.seeds}"], quick=True)
            runs = [byzlab.run([*common, *tailored, f"seed={s}"]) for s in audit.setup.seeds]
            known = sum(run.summary["accuracy"] for run in runs) / len(runs)
            table = audit.table
            fixed = table.accuracy[~table.attack.str.startswith(("search", "planner"))].min()
            scores = audit.clean_accuracy, fixed, known, audit.worst_accuracy
            print(f"| `{name}` |", *(f"{100 * score:.1f} |" for score in scores), flush=True)


if __name__ == "__main__":
    main()
