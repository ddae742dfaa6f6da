"""Print the table of docs/history-guard.md from the results of `-m experiment=history_guard`.

python benchmarks/history_guard.py RESULTS
"""

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Goal:
    label: str
    case: str
    metric: str
    at_most: bool = False
    bound: float = 0.0
    reference: str | None = None  # the rule whose figure is added to the bound


def goals() -> Iterator[Goal]:
    yield Goal("No attack: excluded", "none", "excluded", at_most=True, bound=2)
    yield Goal("No attack: accuracy", "none", "accuracy", bound=-0.5, reference="mean")
    for level in LEVELS:
        case = f"Level {level}"
        yield Goal(f"{case}: recall", case, "recall", bound=95)
        yield Goal(f"{case}: benign excluded", case, "excluded", at_most=True, bound=2)
        yield Goal(f"{case}: accuracy", case, "accuracy", bound=-1, reference="oracle")
    for case in (f"Level {level}, {when}" for when in ("late", "on and off") for level in LEVELS):
        yield Goal(f"{case}: recall", case, "recall", bound=90)
    for case in (f"Level {level}, one class" for level in LEVELS):
        yield Goal(f"{case}: recall", case, "recall", bound=95)
        yield Goal(f"{case}: benign excluded", case, "excluded", at_most=True, bound=2)
    yield Goal("Six attacks: worst accuracy", "worst", "accuracy", reference="trimmed_mean")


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
    yield _line(["%", "Goal", "Result", *names, "NNM, trimmed mean"])
    yield "|---" * (3 + len(RULES)) + "|"
    for goal in goals():
        values = [means.get((rule, goal.case, goal.metric), math.nan) for rule in RULES]
        bound = goal.bound
        if goal.reference is not None:
            bound += means.get((goal.reference, goal.case, goal.metric), math.nan)
        slack = round(bound - values[0] if goal.at_most else values[0] - bound, 9)
        result = "not run" if math.isnan(slack) else "met" if slack >= 0 else "**missed**"
        wanted = f"{'≤' if goal.at_most else '≥'} {shown(bound)}"
        yield _line([goal.label, wanted, result, *map(shown, values)])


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
