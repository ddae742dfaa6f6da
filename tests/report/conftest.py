"""Result folders written by hand, so that every expected number can be worked out by hand."""

import json
from copy import deepcopy
from itertools import count

import pytest
import yaml

from byzlab.cli.report import main

CONFIG = {
    "format_version": 1,
    "seed": 0,
    "rounds": 4,
    "num_clients": 10,
    "num_byzantine": 2,
    "f": 2,
    "local": {"lr": 0.1},
    "attack": {"start": 1, "name": "none"},
    "pre": {"name": "none"},
    "scenario": {"name": "none"},
    "experiment": {},
    "results_dir": "/home/someone/results",
    "dataset": {"name": "digits"},
    "partition": {"name": "iid"},
    "aggregator": {"name": "mean"},
}


def named(name, place, keys, axis="defence"):
    """The settings of a run that belongs to a named case."""
    return {f"experiment.named_cases.{axis}": {"name": name, "place": place, "keys": keys}}


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def add(results):
    """Write a run. Later calls are later requests; `curve` is the accuracy of each round."""
    clock = count(1)

    def add(aggregator="mean", attack="none", accuracy=0.5, seed=0, **more):
        number, config = next(clock), deepcopy(CONFIG)
        options = {"aggregator.name": aggregator, "attack.name": attack, "seed": seed}
        options["aggregator._target_"] = f"rules.{aggregator}"
        for key, value in (options | more.pop("settings", {})).items():
            *parents, leaf = key.split(".")
            node = config
            for parent in parents:
                node = node.setdefault(parent, {})
            node[leaf] = value
        curve = more.pop("curve", [accuracy] * 4)
        rows = more.pop("rows", [{"round": r, "accuracy": a} for r, a in enumerate(curve, 1)])
        summary = {"format_version": 1, "status": "finished", "rounds": len(rows)}
        summary |= {"sources": {"aggregator": more.pop("version", "v1")}, **more}
        folder = results / f"run{number:03}"
        folder.mkdir(parents=True)
        if summary["status"] != "failed":
            summary["accuracy"] = accuracy
            summary.setdefault("byzantine", [*range(config["num_byzantine"])])
            (folder / "rounds.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        (folder / "summary.json").write_text(json.dumps(summary))
        (folder / "requested.txt").write_text(f"{number}\n")
        return folder

    return add


@pytest.fixture
def report(results, capsys):
    """Run the command, without figures unless they are named, and return what it printed."""

    def report(*arguments, folder=results, figures=("none",)):
        main([str(folder), *map(str, arguments), *(("--figures", *figures) if figures else ())])
        return capsys.readouterr().out

    return report


@pytest.fixture
def refusal(report, capsys):
    """The one line with which the command refuses these arguments."""

    def refusal(*arguments, **options):
        with pytest.raises(SystemExit, match="2"):
            report(*arguments, **options)
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return refusal
