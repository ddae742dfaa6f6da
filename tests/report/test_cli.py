import csv
import json

import pytest


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def carrying(report, **settings):
    return {"experiment": {"name": "study", "report": report}, **settings}


def test_the_default_report_writes_tables_and_figures_and_says_where(add, report, results):
    add("mean", "alie", 0.25), add("krum", "alie", 0.75)
    add("bulyan", "alie", status="failed", error="needs n >= 4f + 3")
    printed = report("--rows", "aggregator", "--cols", "attack", figures=None)
    assert "75.0" in printed
    assert "failed: aggregator=bulyan seed=0: needs n >= 4f + 3" in printed
    assert f"wrote {results}/report/accuracy.{{md,csv,tex}}" in printed
    figures = {f"accuracy-{kind}.{end}" for kind in ("curves", "heatmap") for end in ("pdf", "png")}
    assert figures <= {path.name for path in (results / "report").iterdir()}
    assert b"/Type3" not in (results / "report" / "accuracy-curves.pdf").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rows", "agregator"], "did you mean 'aggregator'"),
        (["--where", "attack=alei"], "did you mean 'alie'"),
        (["--where", "attack"], "NAME=VALUE"),
        (["--where", "attack=alie", "aggregator=krum"], "no run has attack=alie aggregator=krum"),
        (["--rows", "attack", "--cols", "attack"], "given twice"),
        (["--rows", "seed", "--cols", "pre"], "differ in attack, aggregator"),
        (["--figures", "heat"], "did you mean 'heatmap'"),
        (["--figures", "curves", "--x", "simulated_seconds"], "nothing to draw"),
        (["--clients"], "log.client_tests"),
    ],
)
def test_mistakes_get_one_line(add, refusal, arguments, message):
    add("mean", "alie"), add("krum", "none")
    assert message in refusal(*arguments)


def test_a_folder_without_runs_is_an_error(refusal, tmp_path):
    assert "no ended run" in refusal(folder=tmp_path)


def test_an_experiment_carries_its_tables(add, report, results):
    tables = {
        "worst": {"rows": ["aggregator"], "cols": ["attack"], "worst_case": "only"},
        "alarms": {"metric": "false_alarm_rate", "where": {"attack": "none"}},
        "later": {"where": {"attack": "not_run_yet"}},
    }
    add("a", "none", 0.9, false_alarm_rate=0.05, settings=carrying({"rows": ["seed"]}))
    add("a", "alie", 0.4, false_alarm_rate=0.5, settings=carrying(tables))
    report()
    (worst,), (alarms,) = (read_csv(results / "report" / f"{n}.csv") for n in ("worst", "alarms"))
    assert (worst["mean"], worst["worst_attack"], alarms["mean"]) == ("40.0", "alie", "5.0")
    assert "False-alarm" not in report("--rows", "attack")


def test_a_mistake_in_a_carried_table_is_named(add, refusal):
    add(settings=carrying({"main": {"row": ["aggregator"]}}))
    assert "experiment.report.main.row" in refusal()


def test_a_real_run_stores_the_tables_of_its_experiment(run, report, tmp_path):
    (tmp_path / "conf" / "experiment").mkdir(parents=True)
    (tmp_path / "conf" / "experiment" / "mine.yaml").write_text(
        "# @package _global_\nexperiment:\n  report:\n    rows: [local.lr]\n    metric: loss\n"
        "    where: { local.lr: 0.1, attack!: alie }\n"
    )
    run("experiment=mine", "rounds=1", config_dir=tmp_path / "conf")
    assert report().startswith("Test loss, local.lr=0.1")


def test_published_cells_get_verdicts(add, report, results):
    claims = {
        "edge": (60.1, None),
        "wide": (70, 5),
        "off": (70, 4),
        "bad": (1, 1),
        "absent": (1, 1),
    }
    cells = [
        {"where": {"aggregator": name}, "value": value, "deviation": deviation}
        for name, (value, deviation) in claims.items()
    ]
    spec = {
        "metric": "detection_ratio.noise",
        "tolerance": {"absolute": 0.1, "deviations": 2},
        "published": {"source": "Some table", "cells": cells},
    }
    for name in ("edge", "wide", "off"):
        folder = add(name, detection_ratio={"noise": 0.6}, settings=carrying(spec))
        (folder / "rounds.jsonl").unlink()
    add("bad", status="failed", settings=carrying(spec))
    printed = report(figures=None)
    assert "2 match, 1 miss, 2 not run" in printed
    assert "Source: Some table." in printed
    verdicts = [row["verdict"] for row in read_csv(results / "report" / "study-published.csv")]
    assert verdicts == ["match", "match", "miss", "not run", "not run"]


def test_small_copies_give_the_same_tables_and_refuse_others(add, report, refusal, tmp_path):
    spec = {"metric": ["accuracy@last5", "rounds@accuracy=0.333", "accuracy@best", "accuracy"]}
    rows = [{"round": r, "accuracy": r / 1000, "selected": [1, 2]} for r in range(1, 601)]
    folder = add(accuracy=0.6, rows=rows, best_round=77, settings=carrying(spec))
    add("krum", status="failed", error="no", settings=carrying(spec))
    small = tmp_path / "small"
    report("--export", small)
    report(folder=small)
    means = [row["mean"] for row in read_csv(small / "report" / "study.csv")]
    assert list(map(float, means[:4])) == pytest.approx([59.8, 333, 7.7, 60])
    kept = (small / folder.name / "rounds.jsonl").read_text().splitlines()
    assert len(kept) < 50
    assert "selected" not in json.loads(kept[0])
    assert "someone" not in (small / folder.name / "config.yaml").read_text()
    assert "exported without" in refusal("--metric", "accuracy@last9", folder=small)


@pytest.mark.parametrize("place", [".", "inside", ".."])
def test_small_copies_never_land_among_the_originals(add, refusal, results, place):
    add()
    assert "a folder apart" in refusal("--export", results / place)


def test_client_tests_and_costs_become_one_csv(add, report, results):
    cost = {"bytes_read": 8, "bytes_written": 9, "local_computations": 10}
    test = {"accuracy": 0.5, "loss": 1.5, "samples": 4, "group": "=x"}
    rows = [{"round": 1, "costs": {"10": cost}, "client_tests": {"2": test, "10": test}}]
    add(rows=rows, roles={"2": "alie"})
    report("--clients")
    assert (results / "report" / "clients.csv").read_text().splitlines() == [
        "run,seed,round,client,role,group,samples,accuracy,loss,"
        "bytes_read,bytes_written,local_computations",
        "run001,0,1,2,alie,'=x,4,0.5,1.5,,,",
        "run001,0,1,10,honest,'=x,4,0.5,1.5,8,9,10",
    ]


def test_small_copies_keep_the_dips_of_a_periodic_attack(add, report, tmp_path):
    folder = add(curve=[0.1 if r % 10 == 4 else 0.9 for r in range(1, 401)])
    report("--export", tmp_path / "small")
    kept = (tmp_path / "small" / folder.name / "rounds.jsonl").read_text().splitlines()
    assert [json.loads(line)["accuracy"] for line in kept].count(0.1) == 40
