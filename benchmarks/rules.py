"""Aggregators beside the faster of ByzFL's two paths: python -m benchmarks.rules [median ...]"""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import aggregators
from benchmarks.timing import against_goal, describe_machine, median_seconds
from byzlab.core.history import History
from byzlab.core.randomness import Keys

SHAPES = ((100, 200_000), (25, 1_200_000))
# ByzFL's class, the goal, and the least work that the rule could need.
RULES = {
    "median": ("Median", 5, "pass"),
    "trimmed_mean": ("TrMean", 1.5, "pass"),
    "meamed": ("Meamed", 8, "pass"),
    "krum": ("Krum", 5, "Gram"),
    "multi_krum": ("MultiKrum", 5, "Gram"),
    "caf": ("CAF", 5, "Gram"),
    "nnm": ("NNM", 15, "Gram"),
}
FLOORS = {"pass": lambda matrix: matrix.sum(dim=1), "Gram": lambda matrix: matrix @ matrix.T}


def byzlab_rule(name: str, f: int) -> Callable[[Tensor], object]:
    """The whole defence, its check for non-finite rows included."""
    if name != "nnm":
        return aggregators.create(name, f=f)
    (stage,) = aggregators.create("mean", pre=name).pre
    context = aggregators.Context(1, f, History(), Keys(0))

    def mix(matrix: Tensor) -> object:
        updates = aggregators.Updates.of(matrix)
        return updates.well_formed(), stage.transform(updates, context)

    return mix


def measure(name: str, matrix: Tensor, turns: int) -> str:
    import byzfl

    (n, d), (peer_name, goal, floor) = matrix.shape, RULES[name]
    peer = getattr(byzfl, peer_name)(**({} if name == "median" else {"f": n // 5}))
    paths = {"torch": matrix} | ({"NumPy": matrix.numpy()} if matrix.is_cpu else {})
    contenders = {path: partial(peer, rows) for path, rows in paths.items()}
    contenders["byzlab"] = partial(byzlab_rule(name, n // 5), matrix)
    contenders["floor"] = partial(FLOORS[floor], matrix)
    ms = {key: 1e3 * seconds for key, seconds in median_seconds(contenders, turns).items()}
    best = min(paths, key=ms.__getitem__)
    return (
        f"| {name} | {n} x {d:,} | {ms[best]:,.1f} ({best}) | {ms['byzlab']:,.1f} "
        f"| {ms['floor']:,.1f} ({floor}) | {against_goal(ms[best] / ms['byzlab'], goal)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=list(RULES))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print(describe_machine(arguments.device))
    print(
        "| Rule | Size | ByzFL, ms | byzlab, ms | Floor, ms | Ratio | Goal |\n" + "|---" * 7 + "|"
    )
    for name in arguments.rules:
        for shape in SHAPES:
            matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
            print(measure(name, matrix.to(arguments.device), arguments.turns), flush=True)


if __name__ == "__main__":
    main()
