"""Whole commands: python -m benchmarks.commands [--release CHECKOUT | --cold]"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

from benchmarks.timing import describe_machine, median_seconds

ROOT = Path(__file__).parent.parent
SWEEP = (
    "-m aggregator=mean,median,krum,trimmed_mean attack=none,sign_flip,label_flip,alie "
    "num_byzantine=4 seed=0,1,2"
)

FIRST_RUNS = (
    "aggregator=median",
    "dataset=mnist aggregator=median rounds=3",
    "dataset=mnist aggregator=median rounds=20",
    "dataset=mnist model=lenet aggregator=median rounds=5",
)


def command(
    line: str, scratch: Path, checkout: Path = ROOT, status: int = 0, **variables: str
) -> Callable[[], None]:
    """`{n}` in the line counts the calls, so that each can have a fresh results folder."""
    calls = count()

    def run() -> None:
        words = [sys.executable, str(checkout / "main.py"), *line.format(n=next(calls)).split()]
        environment = os.environ | {"PYTHONPATH": str(checkout), **variables}
        ended = subprocess.run(words, cwd=scratch, env=environment, capture_output=True, text=True)
        if ended.returncode != status:
            raise SystemExit(f"{line} ended with {ended.returncode}:\n{ended.stderr}")

    return run


def accuracies(results: Path) -> dict[tuple[str, str], float]:
    from byzlab.store.folder import RunFolder

    found = {}
    for summary in results.glob("*/summary.json"):
        label = summary.parent.name.rsplit("-", 2)[0]
        seed = RunFolder(summary.parent).read_config()["seed"]
        found[label, seed] = json.loads(summary.read_bytes())["accuracy"]
    return found


def start_up(scratch: Path, turns: int) -> None:
    command(f"{SWEEP} results_dir=stored", scratch)()
    folder = next((scratch / "stored").glob("digits-*")).relative_to(scratch)
    contenders = {
        "import torch": lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True),
        "`rounds=1`": command("rounds=1 results_dir=one{n}", scratch),
        "`--help`": command("--help", scratch),
        "`list attack`": command("list attack", scratch),
        "`show RUN`": command(f"show {folder}", scratch),
        "A mistyped key": command("roundz=1", scratch, status=2),
        "The 48-cell sweep, stored": command(f"{SWEEP} results_dir=stored", scratch),
    }
    times = median_seconds(contenders, turns)
    print("| Command | Seconds | Over importing torch |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.2f} | {seconds / times['import torch']:.2f} |", flush=True)


def sweep(scratch: Path, turns: int, release: Path) -> None:
    contenders = {
        "release": command(f"{SWEEP} results_dir=release{{n}}", scratch, release.resolve()),
        "now": command(f"{SWEEP} results_dir=now{{n}}", scratch),
    }
    times = median_seconds(contenders, turns)
    before, now = accuracies(scratch / "release0"), accuracies(scratch / "now0")
    gaps = [abs(now[cell] - before[cell]) for cell in before]
    print(
        f"48 cells: {times['release']:.1f} s in the release and {times['now']:.1f} s now, "
        f"{times['release'] / times['now']:.1f}x. {gaps.count(0)} accuracies are equal, "
        f"and the widest gap is {max(gaps):.2%}."
    )


def first_runs(scratch: Path) -> None:
    """Once each, since a second run would find the kernels compiled."""
    print("| Run | `engine=loop`, s | Nothing compiled, s | Ratio |\n|---|---|---|---|")
    for number, line in enumerate(FIRST_RUNS):
        seconds = []
        for engine in ("loop", "auto"):
            cache = str(scratch / f"kernels-{engine}-{number}")
            run = command(f"{line} engine={engine}", scratch, NUMBA_CACHE_DIR=cache)
            seconds.append(timeit(run, number=1))
        plain, cold = seconds
        print(f"| `{line}` | {plain:.1f} | {cold:.1f} | {plain / cold:.1f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="another checkout, to time the sweep against")
    parser.add_argument("--cold", action="store_true", help="only first runs, on MNIST too")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print(describe_machine("cpu"))
    with TemporaryDirectory() as scratch:
        if arguments.cold:
            return first_runs(Path(scratch))
        start_up(Path(scratch), arguments.turns)
        if arguments.release:
            sweep(Path(scratch), arguments.turns, arguments.release)


if __name__ == "__main__":
    main()
