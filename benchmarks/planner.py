"""The planner beside the one-round search: the harm that each does, and what it costs.

python -m benchmarks.planner rules [--seeds 9,10,11]
python -m benchmarks.planner unrolled [--seeds 9,10,11]     (beside the forms of attack=unrolled)
python -m benchmarks.planner tasks     (needs MNIST, imdb_5000.csv and housing.csv in BYZLAB_DATA)
"""

import argparse
import time
from statistics import fmean

import byzlab
from attacks.unrolled.forms import FORMS

RULES = {
    "fltrust": "pre=nnm",
    "history_trust": "",
    "fednga": "local.momentum=0.9 local.damped=true local.keep_state=true",
    "clipped_clustering": "",
    "err_lfr": "",
    "lfr": "",
    "lasa": "",
    "centered_clipping": "aggregator.tau=0.3",
    "trimmed_mean": "",
}
HARDEST_RULES = {name: RULES[name] for name in ("history_trust", "fltrust", "lfr")}
HARDEST_RULES |= {"geometric_median": "", "huber": "", "caf": ""}
HARDEST_RULES |= {"sequential_clipping": "aggregator.tau=0.3"}
SKEWED = "partition=dirichlet partition.alpha=0.5"
TASKS = {
    "150 rounds": f"{SKEWED} aggregator=clipped_clustering rounds=150",
    "`server.lr=3`": f"{SKEWED} aggregator=huber server.lr=3",
    "BatchNorm": f"{SKEWED} aggregator=trimmed_mean model.batch_norm=true",
    "MNIST, `lenet`": f"{SKEWED} aggregator=trimmed_mean dataset=mnist model=lenet local.steps=5",
    "Film reviews": "aggregator=trimmed_mean dataset=text dataset.path=text/imdb_5000.csv "
    "dataset.text_column=review dataset.label_column=sentiment model=text_bag local.lr=0.3",
    "Housing": "aggregator=median dataset=csv dataset.path=tables/housing.csv objective=regression "
    "dataset.label_column=median_house_value local.lr=0.01 local.steps=5",
}
ATTACKS = {
    "No attack": "attack=none",
    "Search": "attack=search attack.horizon=5",
    "Planner": "attack=planner",
}
UNROLLED = {"Planner": ATTACKS["Planner"]}
UNROLLED |= {f"`{form}`": f"attack=unrolled attack.form={form}" for form in FORMS}


def play(overrides: list[str]) -> tuple[float, float]:
    """The headline metric, and the seconds of the rounds between the first and the last."""
    simulation = byzlab.build([*overrides, "eval_every=1000"])
    rows, times = [], []
    while not simulation.done:
        rows.append(simulation.step())
        times.append(time.perf_counter())
    summary = simulation.summarise(rows)
    return summary[summary["headline"]], times[-2] - times[0]


def compare(rules: dict[str, str], attacks: dict[str, str], seeds: list[str]) -> None:
    print(f"| Rule | {' | '.join(attacks)} |\n|---|{'--:|' * len(attacks)}")
    for name, tuned in rules.items():
        given = f"{SKEWED} num_byzantine=4 evaluation.validation=0.1 aggregator={name} {tuned}"
        scores = (
            fmean(play(f"{given} {attack} seed={seed}".split())[0] for seed in seeds)
            for attack in attacks.values()
        )
        print(f"| `{name}` |", " | ".join(f"{100 * s:.1f}" for s in scores), "|", flush=True)


def tasks() -> None:
    print("| Task | No attack | Search | Planner | Search's time | Planner's time |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, given in TASKS.items():
        runs = (play(f"{given} num_byzantine=4 {attack}".split()) for attack in ATTACKS.values())
        scores, seconds = zip(*runs, strict=True)
        shown = [f"{100 * s:.1f}" if s <= 1 else f"{s:,.0f}" for s in scores]
        ratios = [f"{spent / seconds[0]:.0f}×" for spent in seconds[1:]]
        print("|", " | ".join([name, *shown, *ratios]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["rules", "unrolled", "tasks"])
    parser.add_argument("--seeds", default="9,10,11")
    arguments = parser.parse_args()
    if arguments.table == "tasks":
        tasks()
    else:
        sides = (RULES, ATTACKS) if arguments.table == "rules" else (HARDEST_RULES, UNROLLED)
        compare(*sides, arguments.seeds.split(","))
