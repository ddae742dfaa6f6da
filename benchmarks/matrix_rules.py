"""Rules on one thread, by CPU time: python -m benchmarks.matrix_rules {growth,peers} [rule ...]

`growth` times a round at 100 and 1,000 clients. `peers` times it beside other people's code, which
can't be shipped: `--code FILE` names a module whose `PEERS` maps a rule's name to a function of
(model, f), which returns a function of the matrix.
"""

import argparse
import logging
import runpy
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

import aggregators
from benchmarks.timing import describe_machine
from byzlab.config.options import option_names
from byzlab.core.layout import Layout
from byzlab.errors import InputError

_SECONDS_PER_RULE = 0.3
_OPTIONS: dict[str, dict] = {
    "oracle": {"malicious": [0]},
    "fldetector": {"warmup": 1, "window": 2},
    "fldetector_no_restart": {"warmup": 1, "window": 2},
}


def cpu_seconds(work: Callable[[], object], warm_ups: int = 1) -> float:
    """The median of as many calls as fit in a moment, and of one at least."""
    for _ in range(warm_ups):
        work()
    times: list[float] = []
    while sum(times) < _SECONDS_PER_RULE:
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return statistics.median(times)


def rows_for(model: nn.Module, n: int) -> Tensor:
    """A common step and each client's own noise, with a fifth of the rows negated."""
    generator, d = torch.Generator().manual_seed(0), Layout(model).size
    rows = torch.randn(n, d, generator=generator).add_(torch.randn(d, generator=generator))
    rows[: n // 5] *= -1
    return rows.mul_(0.01)


def defence(name: str, model: nn.Module, f: int, **given: object) -> aggregators.Defence:
    if name in option_names("pre"):
        return aggregators.create("trimmed_mean", pre=name, f=f, model=model)
    return aggregators.create(name, f=f, model=model, **_OPTIONS.get(name, {}), **given)


def growth(names: Sequence[str]) -> Iterator[str]:
    yield "| Rule | 100 clients, ms | 1,000 clients, ms | Growth |\n|---|---|---|---|"
    model, root = nn.Linear(64, 10), (torch.randn(100, 64), torch.arange(100) % 10)
    for name in names:
        try:
            times = []
            for n in (100, 1000):
                rows, rule = rows_for(model, n), defence(name, model, n // 5, root_data=root)

                def play(rule: aggregators.Defence = rule, rows: Tensor = rows) -> None:
                    start = rule.broadcast(Layout(model).read(model).weights)
                    rule(rows, root_delta=rows[-1], weights=start)

                times.append(1e3 * cpu_seconds(play, 4 if rule.rule.follows_clients else 1))
            yield f"| `{name}` | {times[0]:,.1f} | {times[1]:,.1f} | {times[1] / times[0]:.0f}x |"
        except InputError as error:
            yield f"| `{name}` | {error} | | |"


def peers(names: Sequence[str], code: str) -> Iterator[str]:
    yield "| Rule | Theirs, ms | byzlab, ms | Ratio |\n|---|---|---|---|"
    makers = runpy.run_path(code)["PEERS"]
    model = nn.Sequential(nn.Linear(784, 250), nn.ReLU(), nn.Linear(250, 10))
    rows = rows_for(model, 100)
    for name in filter(makers.__contains__, names):
        theirs, ours = (
            1e3 * cpu_seconds(partial(make(model, 20), rows))
            for make in (makers[name], partial(defence, name))
        )
        yield f"| `{name}` | {theirs:,.0f} | {ours:,.0f} | {theirs / ours:.1f}x |"


def main() -> None:
    every = [name for group in ("aggregator", "pre") for name in option_names(group)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["growth", "peers"])
    parser.add_argument("rules", nargs="*", default=[name for name in every if name != "none"])
    parser.add_argument("--code")
    arguments = parser.parse_args()
    if (arguments.part == "peers") != (arguments.code is not None):
        parser.error("peers and --code go together")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    logging.disable(logging.WARNING)
    print(describe_machine("cpu"))
    lines = peers(arguments.rules, arguments.code) if arguments.code else growth(arguments.rules)
    for line in lines:
        print(line, flush=True)


if __name__ == "__main__":
    main()
