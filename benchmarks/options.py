"""A round under every option, beside its arithmetic: python -m benchmarks.options [attack=iba ...]

Time and FLOPs are multiples of a plain round's. The count covers the model's passes and torch's
products, and so not a rule's sorting or NumPy's work.
"""

import argparse
import logging
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import torch

import byzlab
from benchmarks.rounds import LENET
from benchmarks.timing import describe_machine
from byzlab.config.composition import compose_config
from byzlab.config.options import option_names
from byzlab.engines.compiled.machine import Machine
from byzlab.engines.dispatch import FlopCounter
from byzlab.runs.simulation import Simulation

FEDERATIONS = {"small": "", "large": LENET}
GROUPS = (
    *("aggregator", "pre", "attack", "algorithm", "collection", "selection", "instructions"),
    *("server", "schedule", "compression"),
)
OTHERS = (
    "local.optimizer={_target_:torch.optim.Adam} local.lr=0.001",
    "local.proximal=0.1",
    "local.clip=1",
    "eval_every=1",
    "eval_every=1 log.train=true",
)
_COMMON = "rounds=1000000 eval_every=1000000 num_byzantine=4"
_SECONDS = 0.3


def build(federation: str, option: str) -> Simulation:
    alone = "success.unpoisoned=false" if option.startswith("attack=") else ""
    given = f"{_COMMON} {FEDERATIONS[federation]} {option} {alone}"
    if compose_config(option.split()[:1])["local"]["steps"] == 1:  # It takes no more.
        given = given.replace("local.steps=5", "")
    return byzlab.build(given.split())


def seconds_of(simulation: Simulation) -> float:
    times: list[float] = []
    while sum(times) < _SECONDS:
        started = time.perf_counter()
        simulation.step()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def flops_of(simulation: Simulation) -> int:
    """Of one round, on one thread, since torch counts only the caller's operations."""
    traits, threads = simulation.workload.traits, torch.get_num_threads()
    backward = traits.training_flops - traits.forward_flops
    torch.set_num_threads(1)
    try:
        with (
            FlopCounter() as counter,
            _counting(counter, "_forward", traits.forward_flops),
            _counting(counter, "_backward", backward),
            _counting(counter, "add_clipped", traits.training_flops),
        ):
            simulation.step()
    finally:
        torch.set_num_threads(threads)
    return counter.total


@contextmanager
def _counting(counter: FlopCounter, method: str, flops: int) -> Iterator[None]:
    """Each of these methods has a third argument with an entry for each sample."""
    original = getattr(Machine, method)

    def counted(*arguments: object) -> object:
        counter.total += flops * len(arguments[3])
        return original(*arguments)

    with patch.object(Machine, method, counted):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every = [f"{group}={name}" for group in GROUPS for name in option_names(group)]
    parser.add_argument("options", nargs="*", default=[*every, *OTHERS])
    parser.add_argument("--on", nargs="+", choices=FEDERATIONS, default=list(FEDERATIONS))
    parser.add_argument("--worst", type=int, default=25, help="how many to list")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print(describe_machine("cpu"))
    for federation in arguments.on:
        plain, rows, refused = build(federation, ""), [], []
        plain_flops = flops_of(plain)
        for option in arguments.options:
            try:
                flops = flops_of(simulation := build(federation, option)) / plain_flops
            except byzlab.InputError:
                refused.append(option)
                continue
            ratio = seconds_of(simulation) / seconds_of(plain)
            rows.append((ratio / flops, option, ratio, flops))
        print(
            f"\n| On the {federation} model | Time | FLOPs | Time over FLOPs |\n" + "|---" * 4 + "|"
        )
        for excess, option, ratio, flops in sorted(rows, reverse=True)[: arguments.worst]:
            print(f"| `{option}` | {ratio:.1f} | {flops:.1f} | {excess:.1f} |")
        print("\nThese need other settings:", *refused or ["none"], flush=True)


if __name__ == "__main__":
    main()
