"""The headings and commands that lead an audit's page."""

import json
import shlex

import pytest

from byzlab.report.overview import overview
from byzlab.report.page.audits import findings
from byzlab.report.reading import read_run, read_runs


@pytest.fixture
def audit(add, results):
    def audit(command="byzlab", seed=0, within=".", **settings):
        first = add("mine", seed=seed, settings=settings)
        (folder := results / within).mkdir(exist_ok=True)
        first.rename(folder / f"{first.name}-0")
        record = {"format_version": 1, "defence": "mine", "metric": "accuracy", "attack": "x"}
        record |= {"clean": 0.5, "worst": 0.5, "account": "", "attacks_tried": 1, "seeds": [seed]}
        (folder / f"audit-{first.name}.json").write_text(json.dumps(record | {"command": command}))

    return audit


def headlines(results):
    return list(findings(runs := read_runs(results), runs))


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"num_clients": 20}, ["num_clients=10", "num_clients=20"]),
        ({"aggregator.tau": 2}, ["", "aggregator.tau=2"]),
        ({"seed": 4}, ["seed=0", "seed=4"]),
        ({"within": "again"}, ["in .", "in again"]),
    ],
)
def test_two_audits_of_one_rule_say_what_sets_them_apart(audit, results, second, expected):
    audit()
    assert [each.setting for each in headlines(results)] == [""]
    audit(**second)
    assert sorted(each.setting for each in headlines(results)) == expected


def test_the_command_names_its_config_folder_in_full(audit, results):
    audit("byzlab --config-dir lab aggregator=mine", config_dir="/my work/lab")
    (lead,) = headlines(results)
    assert shlex.split(lead.command) == [
        "byzlab",
        "--config-dir",
        "/my work/lab",
        "aggregator=mine",
    ]


@pytest.mark.parametrize("file", ["mine.csv", "rules.py"])
def test_a_command_goes_to_the_folder_whose_file_it_reads(audit, results, tmp_path, file):
    audit("byzlab seed=0", results_dir="results", **{"dataset.path": "mine.csv"})
    assert headlines(results)[0].command == "byzlab seed=0"
    (tmp_path / file).touch()
    assert headlines(results)[0].command == f"cd {tmp_path} && byzlab seed=0"
    assert overview(read_run(results / "run001-0"))["Repeat"].startswith(f"cd {tmp_path} && ")
