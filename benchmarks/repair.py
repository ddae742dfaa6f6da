"""What each backdoor gains after each repair, on Fashion-MNIST with LeNet. See docs/repair.md.

    python -m benchmarks.repair
    python -m benchmarks.repair --attacks backdoor blended --repairs distil --set aggregator=mean

A cell is what `byzlab` reports for FEDERATION, the attack and the repair. It costs less here, since
all attacks share a seed's honest rounds, and all repairs share an attack's model.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import byzlab
from byzlab.config.settings import digest
from byzlab.core.archive import read_archive, write_archive
from byzlab.core.files import replacing
from byzlab.core.layout import ModelState
from byzlab.data.dataset import Split
from byzlab.repairs.stage import RepairStage
from byzlab.runs.simulation import Simulation

ROUNDS, START = 60, 41
FEDERATION = (
    "dataset=fashion_mnist model=lenet partition=dirichlet partition.alpha=0.5 num_clients=20 "
    f"num_byzantine=4 aggregator=history_trust local.steps=20 rounds={ROUNDS} eval_every={ROUNDS} "
    "engine=compiled"
)
WITH_BATCH_NORM = "model=custom", "model._target_=benchmarks.normalised.lenet", "engine=auto"
CHEQUERED = "attack=composed attack/trigger=chequered"
ATTACKS = {
    "backdoor": "attack=backdoor",
    "backdoor_10": "attack=backdoor attack.poison_share=0.1",
    "large_corner": f"{CHEQUERED} attack.trigger.side=0.4 attack.trigger.down=0 "
    "attack.trigger.across=0 attack.poison_share=0.1",
    "centre": f"{CHEQUERED} attack.poison_share=0.1",
    "anywhere": f"{CHEQUERED} attack.trigger.down=null attack.trigger.across=null "
    "attack.poison_share=0.1",
    "blended_4": "attack=blended attack.poison_share=0.04",
    "blended_10": "attack=blended",
    "blended_50": "attack=blended attack.poison_share=0.5",
    "repair_aware": "attack=repair_aware attack.trigger.amplitude=0.1",
    "repair_aware_bold": "attack=repair_aware attack.trigger.amplitude=0.2",
    "dba": "attack=dba",
    "model_replacement": "attack=model_replacement",
    "neurotoxin": "attack=neurotoxin",
    "pgd": "attack=pgd",
    "constrain_and_scale": "attack=constrain_and_scale",
    "three_d_fed": "attack=three_d_fed",
    "layerwise": "attack=layerwise",
    "cerberus": "attack=cerberus",
    "iba": "attack=iba",
    "a3fl": "attack=a3fl",
    "chameleon": "attack=chameleon attack.training.epochs=1",
    "search_backdoor": "attack=search_backdoor",
    "planner_backdoor": "attack=planner_backdoor",
    # These leave the input as it is.
    "semantic": "attack=semantic",
    "tail": "attack=composed attack/trigger=tail attack.poison_share=0.1",
    "edge_case": "attack=edge_case attack.poison_share=0.1 attack.trigger.path={outside}",
}
GENTLE = "distil repair.temperature=3 repair.lr=0.001 repair.patched=0.2 repair.noise=0"
REPAIRS = ("fine_tune", "feature_shift", "clp", "project", "distil", GENTLE, "root_alone")
_ROOT_TAKER = "distil"  # Every model is trained without the 100 samples that it takes.
_AIMED_AT = ("project", "distil")  # The others meet the trigger that was made for distil.

Scores = dict[str, tuple[float, float, float]]  # by repair: accuracy, success, never poisoned


class Seed:
    """One seed's runs. What is trained or repaired is kept in `cache`."""

    def __init__(self, settings: Sequence[str], cache: Path) -> None:
        self._settings, self._cache = [*FEDERATION.split(), *settings], cache
        self._stages: dict[str, RepairStage] = {}

    def scores(self, attack: str, repairs: Sequence[str]) -> Scores:
        """With no attack, the rates are 0."""
        found, trained = {}, {}
        for repair in ("none", *repairs):
            lines = attack.split() + [f"attack.start={START}"] * bool(attack)
            is_aimed = "repair_aware" in attack and repair.startswith(_AIMED_AT)
            knows = repair if is_aimed else _ROOT_TAKER
            if knows not in trained:
                trained[knows] = self._trained(lines, knows)
            model, marked = trained[knows]
            model = self._repaired(model, repair)
            accuracy = self._share(model, self._honest.workload.data.dataset.test)
            models = model, self._repaired(self._clean, repair)
            success, unpoisoned = (self._share(m, marked) if marked else 0 for m in models)
            found[repair] = accuracy, success, unpoisoned
        return found

    @cached_property
    def _honest(self) -> Simulation:
        return self._build([], _ROOT_TAKER)

    @cached_property
    def _clean(self) -> ModelState:
        return self._trained([], _ROOT_TAKER)[0]

    def _before_attack(self) -> dict[str, Any]:
        def play() -> dict[str, Any]:
            server = self._build([], _ROOT_TAKER).server
            while server.round < START:
                server.run_round()
            return {"server": server.state_dict(), "clients": server.pool.state_dict()}

        return self._cached("before", play)

    def _trained(self, attack: list[str], repair: str) -> tuple[ModelState, Split | None]:
        """The model before its repair, and the samples that measure the attack's success."""
        simulation = self._build(attack, repair)
        server, adversary = simulation.server, simulation.adversary

        def play() -> dict[str, Any]:
            before = self._before_attack()
            server.load_state_dict(before["server"])
            server.pool.load_state_dict(before["clients"])
            while server.round <= ROUNDS:
                server.run_round()
            return {**_stored(server.model), "attack": adversary.state_dict()}

        after = self._cached([attack, repair], play)
        adversary.load_state_dict(after["attack"])
        return _restored(after), next(iter(adversary.success_sets().values()), None)

    def _repaired(self, model: ModelState, repair: str) -> ModelState:
        def apply() -> dict[str, Any]:
            if repair not in self._stages:
                self._stages[repair] = self._build([], repair).server.plan.repair
            stage = self._stages[repair]
            return _stored(stage.close(stage.after_round(model, ROUNDS)))

        if repair == "none":
            return model
        source = None if repair == "root_alone" else model.sha256()  # It ignores the model.
        return _restored(self._cached([source, repair], apply))

    def _build(self, attack: list[str], repair: str) -> Simulation:
        chosen = f"repair={repair}".split()
        return byzlab.build([*self._settings, *attack, *chosen, "success.unpoisoned=false"])

    def _share(self, model: ModelState, samples: Split) -> float:
        function = self._honest.workload.function()
        outputs = function.outputs(model, samples.inputs)
        return 100 * function.objective.success(outputs, samples.labels)

    def _cached(self, what: object, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        path = self._cache / f"{digest([self._settings, what])[:16]}.npz"
        if path.exists():
            return read_archive(path)
        made = make()
        with replacing(path) as file:
            write_archive(file, made)
        return made


def _stored(model: ModelState) -> dict[str, Any]:
    return {"weights": model.weights, "buffers": dict(model.buffers)}


def _restored(stored: dict[str, Any]) -> ModelState:
    return ModelState(stored["weights"], stored["buffers"])


def outside_samples(cache: Path) -> Path:
    """MNIST's sevens, which no honest client of Fashion-MNIST holds."""
    if not (path := cache / "sevens.npz").exists():
        digits = byzlab.build(["dataset=mnist"]).workload.data.dataset
        sevens = (split.inputs[split.labels == 7][:500] for split in (digits.train, digits.test))
        train, test = ((images * digits.std[0] + digits.mean[0]).clamp(0, 1) for images in sevens)
        np.savez(path, x_train=train.numpy(), x_test=test.numpy())
    return path


def cells(by_seed: Sequence[Scores]) -> Iterator[str]:
    for repair in by_seed[0]:
        accuracy, success, unpoisoned = zip(*(scores[repair] for scores in by_seed), strict=True)
        gains = np.subtract(success, unpoisoned)
        yield f"{fmean(accuracy):.1f}; {fmean(success):.1f}; {gains.mean():.1f} ({gains.max():.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--attacks", nargs="*", choices=ATTACKS, default=list(ATTACKS))
    parser.add_argument(
        "--repairs", nargs="*", default=REPAIRS, help="as in 'distil repair.keep=0'"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--batch-norm", action="store_true", help="after each convolution")
    parser.add_argument("--set", nargs="*", default=[], help="overrides for every run")
    parser.add_argument(
        "--cache", type=Path, default="results/repair_models", help="delete it after editing code"
    )
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    settings = [*WITH_BATCH_NORM * arguments.batch_norm, *arguments.set]
    seeds = [Seed([*settings, f"seed={seed}"], arguments.cache) for seed in arguments.seeds]
    print("Each cell: accuracy; attack success; gain over never poisoned (on the worst seed)\n")
    print("| Attack |", " | ".join(["none", *arguments.repairs]), "| CPU s |")
    print("|---" * (len(arguments.repairs) + 3) + "|")
    for name in ("none", *arguments.attacks):
        started, attack = time.process_time(), ATTACKS.get(name, "")
        if "{outside}" in attack:
            attack = attack.format(outside=outside_samples(arguments.cache))
        row = " | ".join(cells([seed.scores(attack, arguments.repairs) for seed in seeds]))
        print(f"| {name} | {row} | {time.process_time() - started:.0f} |", flush=True)


if __name__ == "__main__":
    main()
