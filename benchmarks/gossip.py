"""Gossip beside a server, and as the graph grows: python -m benchmarks.gossip [rounds growth]

Times are the process's CPU time, without evaluation.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

import byzlab
from benchmarks.timing import describe_machine

COMMON = ["rounds=1000", "eval_every=1000", "engine=batched"]
WORKLOADS = {
    "digits, an epoch": [],
    "MNIST, an epoch": ["dataset=mnist", "num_clients=100"],
    "MNIST, one step": ["dataset=mnist", "num_clients=100", "local.steps=1"],
}
# On the graph, and at the server.
RULES = [("mean", "mean"), ("median", "median"), ("cs_plus", "mean"), ("geometric_median",) * 2]
ATTACK = ["attack=alie", "attack.z=1", "num_byzantine=2"]
SPARSE = ["topology=regular", "topology.degree=4"]
_TURNS = 3
_SECONDS_PER_TURN = 0.1


def cpu_seconds(*contenders: Callable[[], object]) -> list[float]:
    """Each one's median, taking turns. A first call warms it up."""

    def turn(work: Callable[[], object]) -> float:
        started, calls = time.process_time(), 0
        while (spent := time.process_time() - started) < _SECONDS_PER_TURN:
            work()
            calls += 1
        return spent / calls

    for work in contenders:
        work()
    turns = [list(map(turn, contenders)) for _ in range(_TURNS)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def stepper(overrides: Sequence[str]) -> Callable[[], object]:
    return byzlab.build([*COMMON, *overrides]).step


def rounds() -> None:
    print("| Workload | Rule | Attack | Server | Gossip | Ratio |\n|---|---|---|---|---|---|")
    cases = [*((rules, []) for rules in RULES), (RULES[1], ATTACK)]
    for name, workload in WORKLOADS.items():
        for (ours, theirs), attack in cases:
            server, gossip = cpu_seconds(
                stepper([*workload, *attack, f"aggregator={theirs}"]),
                stepper([*workload, *attack, f"aggregator={ours}", *SPARSE]),
            )
            times = f"{server * 1e3:.1f} ms | {gossip * 1e3:.1f} ms | {gossip / server:.1f}"
            print(f"| {name} | `{ours}` | {'`alie`' if attack else 'none'} | {times} |", flush=True)


def growth() -> None:
    print("| Nodes | Edges | Round | Per edge | Peak memory |\n|---|---|---|---|---|")
    for nodes, degree in (125, 8), (250, 8), (500, 8), (1000, 8), (1000, 32):
        graph = ["topology=regular", f"topology.degree={degree}", f"num_clients={nodes}"]
        attack = ["attack=dissensus", f"num_byzantine={nodes // 10}", "aggregator=cs_plus"]
        small = ["dataset=mnist", "model=logreg", "local.steps=1"]
        [seconds], edges = cpu_seconds(stepper([*small, *graph, *attack])), nodes * degree // 2
        times = f"{seconds * 1e3:.0f} ms | {seconds / edges * 1e6:.0f} µs"
        print(f"| {nodes} | {edges} | {times} | {_peak_mb():.0f} MB |", flush=True)


def _peak_mb() -> float:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["growth", "rounds"])
    print(describe_machine("cpu"))
    for part in parser.parse_args().parts:
        {"rounds": rounds, "growth": growth}[part]()
