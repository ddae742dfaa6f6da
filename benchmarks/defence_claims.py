"""Recent defences on a CNN, against the attacks that their papers claim to stop.

python -m benchmarks.defence_claims TABLE [--rules a,b] [--seeds 0,1,2] [override ...]

It needs MNIST in BYZLAB_DATA. Overrides, such as partition=dirichlet, apply to every run.
"""

import argparse
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from torch import nn

import byzlab
from byzlab.models.convolutional import lenet

FEDERATION = "dataset=mnist local.steps=10 num_byzantine=4 eval_every=1000"
LENET = "model=lenet engine=compiled"
NORMALISED = "model=custom model._target_=benchmarks.defence_claims.normalised_lenet"
FIELDS = {
    "backdoor": ("accuracy", "attack_success", "detection_recall", "false_alarm_rate"),
    "untargeted": ("accuracy", "detection_recall", "false_alarm_rate"),
}


class Table(NamedTuple):
    setting: str
    rules: str
    attacks: str
    fields: str = "backdoor"


TABLES = {
    "backdoors": Table(
        LENET, "mean feddlad flare flcert lockdown mars masa snowball", "backdoor model_replacement"
    ),
    "batch_norm": Table(NORMALISED, "mean mars", "backdoor"),
    "crafted": Table(
        f"{LENET} rounds=2", "fedredefense", "fang_trim min_max sign_flip backdoor", "untargeted"
    ),
}


def normalised_lenet(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    """With BatchNorm after each convolution, which MARS was made for."""
    layers: list[nn.Module] = []
    for layer in lenet(input_shape, num_classes).children():
        layers.append(layer)
        if isinstance(layer, nn.Conv2d):
            layers.append(nn.BatchNorm2d(layer.out_channels))
    return nn.Sequential(*layers)


def summary_of(overrides: list[str]) -> dict[str, Any]:
    """Of two overrides of one key, the later counts."""
    simulation = byzlab.build([*{line.partition("=")[0]: line for line in overrides}.values()])
    rows = []
    while not simulation.done:
        rows.append(simulation.step())
    return simulation.summarise(rows)


def show(table: Table, rules: Sequence[str], seeds: Sequence[str], more: Sequence[str]) -> None:
    attacks, fields = table.attacks.split(), FIELDS[table.fields]
    print(f"In percent: {' / '.join(fields)}\n")
    print("| Rule |", " | ".join(f"`{attack}`" for attack in attacks), "|")
    print("|---" * (1 + len(attacks)) + "|")
    for rule in rules:
        cells = []
        for attack in attacks:
            given = f"{FEDERATION} {table.setting} aggregator={rule} attack={attack}".split()
            runs = [summary_of([*given, f"seed={seed}", *more]) for seed in seeds]
            means = (fmean(run[field] or 0 for run in runs) for field in fields)
            cells.append(" / ".join(f"{100 * mean:.1f}" for mean in means))
        print(f"| `{rule}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--rules")
    parser.add_argument("--seeds", default="0")
    arguments = parser.parse_intermixed_args()
    chosen = TABLES[arguments.table]
    names = arguments.rules.split(",") if arguments.rules else chosen.rules.split()
    show(chosen, names, arguments.seeds.split(","), arguments.overrides)
