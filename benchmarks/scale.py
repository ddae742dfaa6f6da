"""How time and memory grow, on Linux: python -m benchmarks.scale [growth rounds clients rules]"""

import argparse
import multiprocessing
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import aggregators
import byzlab
from benchmarks.timing import describe_machine, median_seconds
from byzlab.config.options import option_names
from byzlab.runs.runner import execute

ONE_STEP = ["dataset=mnist", "local.steps=1", "local.batch_size=25"]


def megabytes(field: str) -> float:
    """`VmRSS` is the resident memory now, and `VmHWM` its peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
        return fresh_process.apply(function, arguments)


def growth() -> None:
    base = [*ONE_STEP, "rounds=1000000", "eval_every=1000000", "aggregator=median"]
    axes = {
        "num_clients": ([], (100, 200, 400, 800)),
        "model.hidden": (["num_clients=100"], (100, 200, 400, 800)),
        "++num_clients": (["per_round=100"], (100, 1000, 10000)),
    }
    for key, (fixed, values) in axes.items():
        steps = {str(v): byzlab.build([*base, *fixed, f"{key}={v}"]).step for v in values}
        times = ", ".join(f"{v}: {s * 1e3:.0f}" for v, s in median_seconds(steps, 3).items())
        print(f"ms a round by {key.lstrip('+')}, {' '.join(fixed) or 'all taking part'}: {times}")


def memory_by_round(overrides: list[str]) -> tuple[dict[int, float], float]:
    resident: dict[int, float] = {}
    with TemporaryDirectory() as results:
        simulation = byzlab.build([*ONE_STEP, *overrides, f"results_dir={results}"])
        execute(simulation, [lambda row: resident.update({row["round"]: megabytes("VmRSS")})])
    return resident, megabytes("VmHWM")


def rounds() -> None:
    stateful = (
        "aggregator=mudhog attack=alie num_byzantine=4 local.momentum=0.9 local.keep_state=true"
    )
    resident, _ = alone(memory_by_round, [*stateful.split(), "rounds=1000", "eval_every=50"])
    print("MB by round:", ", ".join(f"{r}: {resident[r]:.0f}" for r in (100, 250, 500, 1000)))


def clients() -> None:
    overrides = ["num_clients=10000", "per_round=100", "rounds=300", "eval_every=100"]
    print(f"10,000 clients, 100 a round: a peak of {alone(memory_by_round, overrides)[1]:.0f} MB")


def peak_over_matrix(name: str, pre: str) -> float:
    """The peak while aggregating, the matrix included, in units of the matrix."""
    options = {"malicious": [0]} if name == "oracle" else {}
    for width in (3_000, 1_000_000):  # The first pass loads the rule's libraries and kernels.
        before = megabytes("VmRSS")
        matrix = torch.randn(100, width)
        aggregators.create(name, pre=pre, f=2 if name in ("mda", "smea") else 20, **options)(
            matrix, root_delta=matrix[0]
        )
    return (megabytes("VmHWM") - before) / (matrix.nbytes / 1e6)


def rules() -> None:
    defences = [(name, "none") for name in option_names("aggregator") if name != "flcert"]
    defences += [("trimmed_mean", pre) for pre in option_names("pre") if pre != "none"]
    for name, pre in defences:
        print(f"100 x 1,000,000, {name}, pre={pre}: {alone(peak_over_matrix, name, pre):.1f}x")


def main() -> None:
    parts = {part.__name__: part for part in (growth, rounds, clients, rules)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    chosen = parser.parse_args().parts
    print(describe_machine("cpu"))
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
