"""Print the table of docs/history-guard.md from the results of `-m experiment=history_guard`.

python benchmarks/history_guard.py RESULTS
"""

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from statistics import fmean
from typing import Any

from byzlab.errors import InputError
from byzlab.report.loading import gather
from byzlab.report.reading import Run

RULES = ("history_guard", "mudhog", "foolsgold", "fldetector_no_restart", "trimmed_mean")
LEVELS = (1, 3, 6)
ATTACKS = ("alie", "ipm", "min_max", "mimic", "adaptive_alie", "adaptive_ipm")
FIRST_COUNTED = 4  # an attack's round; the count starts again each time that it switches on

Figures = dict[str, float]  # percentages by metric


def lines() -> Iterator[tuple[str, str, str]]:
    """Each line's label, case and metric."""
    yield "No attack: excluded", "none", "excluded"
    yield "No attack: accuracy", "none", "accuracy"
    kinds = {
        "": ("recall", "excluded", "accuracy"),
        ", late": ("recall",),
        ", on and off": ("recall",),
        ", one class": ("recall", "excluded"),
    }
    for (kind, metrics), level in product(kinds.items(), LEVELS):
        for metric in metrics:
            case = f"Level {level}{kind}"
            yield f"{case}: {metric.replace('excluded', 'benign excluded')}", case, metric
    yield "Six attacks: worst accuracy", "worst", "accuracy"


def exclusions(rounds: Iterable[Mapping[str, Any]]) -> Figures:
    """The shares of attackers' and of benign clients' rounds that were given no weight.

    Rounds that open an attack are left out of recall only: a false alarm always counts.
    """
    ages: Counter[int] = Counter()
    caught, wronged = [], []
    for row in rounds:
        ages = Counter({client: ages[client] + 1 for client in row["attackers"]})
        caught += [c in row["excluded"] for c, age in ages.items() if age >= FIRST_COUNTED]
        wronged += [c in row["excluded"] for c in row["selected"] if c not in ages]
    shares = {"recall": caught, "excluded": wronged}
    return {name: 100 * fmean(flags) for name, flags in shares.items() if flags}


def case_of(settings: Mapping[str, Any]) -> str:
    if (level := settings.get("scenario.level")) is None:
        return str(settings.get("attack.name", "none"))
    if settings["scenario.name"] == "mudhog_exp1":
        return f"Level {level}, one class"
    if settings["scenario.on_rounds"] is not None:
        return f"Level {level}, on and off"
    return f"Level {level}, late" if settings["scenario.start"] > 1 else f"Level {level}"


def measure(runs: Iterable[Run]) -> dict[tuple[str, str, str], float]:
    """Means over seeds, by rule, case and metric."""
    samples = defaultdict(list)
    for run in runs:
        figures = {"accuracy": 100 * run.summary["accuracy"]}
        if run.summary["false_alarm_rate"] is not None:
            figures |= exclusions(run.rounds())
        for metric, value in figures.items():
            samples[run.settings["aggregator.name"], case_of(run.settings), metric].append(value)
    means = {key: fmean(values) for key, values in samples.items()}
    for rule in RULES:
        if all((rule, attack, "accuracy") in means for attack in ATTACKS):
            means[rule, "worst", "accuracy"] = min(means[rule, a, "accuracy"] for a in ATTACKS)
    return means


def table(means: Mapping[tuple[str, str, str], float]) -> Iterator[str]:
    def shown(value: float) -> str:
        return "–" if math.isnan(value) else f"{value:.1f}"

    names = [f"`{rule}`" for rule in RULES[:-1]]
    yield _line(["%", *names, "NNM, trimmed mean"])
    yield "|---" * (1 + len(RULES)) + "|"
    for label, case, metric in lines():
        values = (means.get((rule, case, metric), math.nan) for rule in RULES)
        yield _line([label, *map(shown, values)])


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def report(results: str) -> Iterator[str]:
    by_setting = defaultdict(list)
    for run in gather(results):
        if run.config["experiment"].get("name") == "history_guard":
            if run.failed:
                raise InputError(f"{run.path} failed: {run.summary['error']}")
            by_setting[run.settings["dataset.name"], run.settings["partition.alpha"]].append(run)
    if not by_setting:
        raise InputError(f"{results} holds no run of experiment=history_guard")
    for (dataset, alpha), runs in sorted(by_setting.items(), reverse=True):
        seeds = ", ".join(map(str, sorted({run.settings["seed"] for run in runs})))
        yield f"`{dataset}`, Dirichlet {alpha}, seeds {seeds} ({len(runs)} runs):\n"
        yield from table(measure(runs))
        yield ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results")
    try:
        print(*report(parser.parse_args().results), sep="\n")
    except InputError as error:
        parser.error(str(error))
