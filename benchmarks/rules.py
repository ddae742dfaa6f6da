"""Aggregators beside ByzFL's or ByzPy's: python -m benchmarks.rules [--peer byzpy] [median ...]"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pkgutil import resolve_name

import torch
from torch import Tensor

import aggregators
from benchmarks.timing import describe_machine, median_seconds
from byzlab.core.history import History
from byzlab.core.randomness import Keys

SHAPES = ((100, 200_000), (25, 1_200_000))
# ByzFL's class, and the least work that the rule could need.
RULES = {
    "median": ("Median", "pass"),
    "trimmed_mean": ("TrMean", "pass"),
    "meamed": ("Meamed", "pass"),
    "krum": ("Krum", "Gram"),
    "multi_krum": ("MultiKrum", "Gram"),
    "caf": ("CAF", "Gram"),
    "nnm": ("NNM", "Gram"),
}
# As ByzPy's own benchmarks have them: its class and parameters, n, and f. d is 65,536.
BYZPY = {
    "median": ("coordinate_wise.CoordinateWiseMedian", {}, 64, 0),
    "trimmed_mean": ("coordinate_wise.CoordinateWiseTrimmedMean", {"f": 8}, 64, 8),
    "multi_krum": ("geometric_wise.MultiKrum", {"f": 20, "q": 60}, 80, 20),
    "geometric_median": ("geometric_wise.GeometricMedian", {}, 64, 0),
    "caf": ("norm_wise.CAF", {"f": 8}, 64, 8),
}
FLOORS = {"pass": lambda matrix: matrix.sum(dim=1), "Gram": lambda matrix: matrix @ matrix.T}


def byzlab_rule(name: str, f: int) -> Callable[[Tensor], object]:
    """The whole defence, its check for non-finite rows included."""
    if name != "nnm":
        return aggregators.create(name, f=f)
    (stage,) = aggregators.create("mean", pre=name, f=f).pre
    context = aggregators.Context(1, f, History(), Keys(0))

    def mix(matrix: Tensor) -> object:
        updates = aggregators.Updates.of(matrix)
        return updates.well_formed(), stage.transform(updates, context)

    return mix


def beside_byzfl(name: str, device: str, turns: int) -> Iterator[str]:
    import byzfl

    for n, d in SHAPES:
        peer = getattr(byzfl, RULES[name][0])(**({} if name == "median" else {"f": n // 5}))
        matrix = _gaussian(n, d).to(device)
        paths = {"torch": matrix} | ({"NumPy": matrix.numpy()} if matrix.is_cpu else {})
        theirs = {path: partial(peer, rows) for path, rows in paths.items()}
        yield _row(name, matrix, n // 5, theirs, turns)


def beside_byzpy(name: str, device: str, turns: int) -> Iterator[str]:
    """It takes a list of rows."""
    target, parameters, n, f = BYZPY[name]
    peer = resolve_name(f"byzpy.aggregators.{target}")(**parameters)
    matrix = _gaussian(n, 65_536).to(device)
    yield _row(name, matrix, f, {"torch": partial(peer.aggregate, list(matrix))}, turns)


def _gaussian(n: int, d: int) -> Tensor:
    return torch.randn(n, d, generator=torch.Generator().manual_seed(0))


def _row(
    name: str, matrix: Tensor, f: int, theirs: dict[str, Callable[[], object]], turns: int
) -> str:
    floor = RULES.get(name, ("", "pass"))[1]
    ours = {"byzlab": partial(byzlab_rule(name, f), matrix), floor: partial(FLOORS[floor], matrix)}
    ms = {key: 1e3 * seconds for key, seconds in median_seconds(theirs | ours, turns).items()}
    best = min(theirs, key=ms.__getitem__)
    return (
        f"| {name} | {len(matrix)} x {matrix.shape[1]:,} | {ms[best]:,.1f} ({best}) "
        f"| {ms['byzlab']:,.1f} | {ms[floor]:,.1f} ({floor}) | {ms[best] / ms['byzlab']:.1f}x |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*")
    parser.add_argument("--peer", choices=["byzfl", "byzpy"], default="byzfl")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print(describe_machine(arguments.device))
    print("| Rule | Size | Theirs, ms | byzlab, ms | Reference, ms | Ratio |\n" + "|---" * 6 + "|")
    beside, every = (beside_byzfl, RULES) if arguments.peer == "byzfl" else (beside_byzpy, BYZPY)
    for name in arguments.rules or every:
        print(*beside(name, arguments.device, arguments.turns), sep="\n", flush=True)


if __name__ == "__main__":
    main()
