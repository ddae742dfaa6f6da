"""What each untargeted attack adds to a round of workload A: python -m benchmarks.attacks"""

import argparse
import statistics
import time

import byzlab
from benchmarks.rounds import WORKER_MOMENTUM
from benchmarks.timing import describe_machine

WITHOUT_SEARCH = (
    "alie mpaf poisonedfl rop sparse strike "
    "alie_partial min_max_partial min_sum_partial fang_trim_partial"
)
_ROUNDS_PER_TURN = 5


def cpu_seconds(attacks: list[str], turns: int) -> dict[str, float]:
    """A round's median processor time under each attack, taken in turn after a warm-up."""
    common = [setting for setting in WORKER_MOMENTUM.split() if not setting.startswith("attack")]
    common += ["dataset=mnist", "num_clients=100", "num_byzantine=20"]
    steps = {name: byzlab.build([*common, f"attack={name}"]).server.run_round for name in attacks}
    times: dict[str, list[float]] = {name: [] for name in attacks}
    for _ in range(turns + 1):
        for name, step in steps.items():
            for _ in range(_ROUNDS_PER_TURN):
                started = time.process_time()
                step()
                times[name].append(time.process_time() - started)
    return {name: statistics.median(values[_ROUNDS_PER_TURN:]) for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("attacks", nargs="*", default=WITHOUT_SEARCH.split())
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    print(describe_machine("cpu"))
    times = cpu_seconds(["none", *arguments.attacks], arguments.turns)
    print("| Attack | Round, ms | Over no attack |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| `{name}` | {seconds * 1e3:.0f} | {seconds / times['none'] - 1:+.0%} |")


if __name__ == "__main__":
    main()
