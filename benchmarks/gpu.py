"""Rounds on a GPU beside a plain loop and ByzFL, from synthetic data: python -m benchmarks.gpu"""

import argparse
import gzip
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import byzlab
from benchmarks.baselines import byzfl_round, plain_loop_round
from benchmarks.rounds import AGAINST_PLAIN_LOOP, LENET, ROBUST_SGD, WORKER_MOMENTUM, Contenders
from benchmarks.timing import describe_machine, median_seconds
from byzlab.runs.device import open_device

_RESNET = f"{AGAINST_PLAIN_LOOP['resnet18']} num_clients=20"
SETTINGS = {
    **{
        name: f"dataset=mnist num_clients={n} num_byzantine={f} model={model} {WORKER_MOMENTUM}"
        for name, (n, f, model, _) in ROBUST_SGD.items()
    },
    "D": AGAINST_PLAIN_LOOP["D"],
    "resnet18": _RESNET,
    "resnet18_bfloat16": f"{_RESNET} precision=bfloat16",
    "planner": f"{LENET} num_byzantine=4 attack=planner aggregator=trimmed_mean",
}
_TINY_RESNET = "model.width=2 local.steps=1 local.batch_size=4"
_TINY = {
    **dict.fromkeys(ROBUST_SGD, "num_byzantine=1 model.hidden=8"),
    "D": "local.epochs=1 local.batch_size=32",
    "resnet18": _TINY_RESNET,
    "resnet18_bfloat16": _TINY_RESNET,
    "planner": "num_byzantine=1 local.steps=1 attack.horizon=2 attack.samples=10",
}
_BASELINES = "plain loop", "ByzFL"


def write_mnist(data_dir: Path, samples: int) -> None:
    """Files in MNIST's format, which ByzFL reads too. A class is a pattern of dimmed pixels."""
    rng, raw = np.random.default_rng(0), data_dir / "MNIST" / "raw"
    raw.mkdir(parents=True)
    patterns = rng.random((10, 28, 28)) < 0.2
    for split, count in (("train", samples), ("t10k", samples // 6)):
        labels = rng.integers(10, size=count, dtype=np.uint8)
        images = patterns[labels] * rng.integers(256, size=(count, 28, 28), dtype=np.uint8)
        for kind, array in (("images", images), ("labels", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            packed = gzip.compress(header + array.tobytes(), compresslevel=0)
            (raw / f"{split}-{kind}-idx{array.ndim}-ubyte.gz").write_bytes(packed)


def contenders(workload: str, device: str, data_dir: Path, is_tiny: bool) -> Contenders:
    lines = f"{SETTINGS[workload]} device={device} rounds=1000000 eval_every=1000000"
    lines += " dataset.sha256s=null" * ("dataset=mnist" in lines)
    lines += f" {_TINY[workload]} num_clients=4 engine=batched" * is_tiny
    last_by_key = {line.partition("=")[0]: line for line in lines.split()}
    run = byzlab.build([*last_by_key.values(), f"data_dir='{data_dir}'"])
    found: Contenders = {"byzlab": run.step, "plain loop": plain_loop_round(run)}
    if workload in ROBUST_SGD and find_spec("byzfl"):
        n, f = run.settings.num_clients, run.settings.num_byzantine
        found["ByzFL"] = byzfl_round(n, f, ROBUST_SGD[workload][-1], data_dir, device)
    return found


def _figures(times: dict[str, float]) -> list[str]:
    ours, figures = times["byzlab"], []
    for theirs in map(times.get, _BASELINES):
        figures += [f"{theirs * 1e3:,.1f}", f"{theirs / ours:.2f}x"] if theirs else ["", ""]
    return [f"{ours * 1e3:,.1f}", *figures]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(SETTINGS), help=" ".join(SETTINGS))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="only to see that it all runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(SETTINGS):
        parser.error(f"unknown workload {min(unknown)}; choose from {', '.join(SETTINGS)}")
    try:
        open_device(arguments.device)
    except byzlab.InputError as error:
        parser.error(str(error))

    print(
        describe_machine(arguments.device) + "; ByzFL is not installed" * (not find_spec("byzfl"))
    )
    print("| Workload | byzlab, ms | Plain loop, ms | Ratio | ByzFL, ms | Ratio |")
    print("|---" + "|--:" * 5 + "|")
    status = 0
    with TemporaryDirectory() as folder:
        write_mnist(Path(folder), 600 if arguments.tiny else 60_000)
        for workload in arguments.workloads:
            try:
                found = contenders(workload, arguments.device, Path(folder), arguments.tiny)
                figures = _figures(median_seconds(found, arguments.turns))
            except Exception:  # Time on a GPU is scarce, so the other workloads still run.
                traceback.print_exc()
                figures, status = ["failed", *[""] * 4], 1
            print("|", " | ".join([workload, *figures]), "|", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
