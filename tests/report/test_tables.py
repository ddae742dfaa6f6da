import re

import pytest

import byzlab
from byzlab import InputError
from byzlab.report import table
from byzlab.report.reading import read_runs
from byzlab.report.spec import stored_tables


def cells(results, *arguments, **options):
    """The Markdown table's body, by row."""
    lines = table(results, *arguments, **options).to_markdown().splitlines()
    rows = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
    return [rows[0], *rows[2:]]


def means(*arguments, **options):
    return [[re.sub(r" ± 0\.0+", "", text) for text in row] for row in cells(*arguments, **options)]


@pytest.fixture
def twice(add):
    """Two seeds with the same result, so that a clear difference between methods is significant."""
    return lambda *given, **more: [add(*given, seed=seed, **more) for seed in (10, 11)]


def test_mean_deviation_bold_and_worst_case(add, results):
    accuracies = {
        ("mean", "none"): (0.90, 0.92, 0.94),
        ("mean", "alie"): (0.10, 0.20, 0.30),
        ("krum", "none"): (0.79, 0.80, 0.81),
        ("krum", "alie"): (0.60, 0.70),
        ("oracle", "none"): (0.99, 0.99, 0.99),
        ("oracle", "alie"): (0.98, 0.98, 0.98),
    }
    for (aggregator, attack), values in accuracies.items():
        for seed, accuracy in enumerate(values):
            add(aggregator, attack, accuracy, seed)
    assert cells(results) == [
        ["aggregator", "none", "alie", "worst case"],
        ["mean", "**92.0 ± 2.0**", "20.0 ± 10.0", "20.0 ± 10.0"],
        ["krum", "80.0 ± 1.0", "**65.0 ± 7.1 (n=2)**", "**65.0 ± 7.1 (n=2)**"],
        ["oracle", "99.0 ± 0.0", "98.0 ± 0.0", "98.0 ± 0.0"],
    ]
    assert "over 3 seeds" in str(table(results))


def test_lower_is_better_flips_bold_and_worst_case(twice, results):
    for aggregator, rates in {"a": (None, 0.1, 0.9), "b": (None, 0.3, 0.4)}.items():
        for attack, rate in zip(("none", "x", "y"), rates, strict=True):
            twice(aggregator, attack, attack_success=rate)
    assert means(results, metric="attack_success")[1:] == [
        ["a", "n/a", "**10.0**", "90.0", "90.0"],
        ["b", "n/a", "30.0", "**40.0**", "**40.0**"],
    ]


def test_a_transposed_table_competes_along_its_rows(twice, results):
    twice("a", "x", 0.5), twice("a", "y", 0.2), twice("b", "x", 0.3), twice("b", "y", 0.4)
    assert means(results, "attack", "aggregator")[1:] == [
        ["x", "**50.0**", "30.0"],
        ["y", "20.0", "**40.0**"],
        ["worst case", "20.0", "**30.0**"],
    ]


def test_all_that_print_the_best_number_are_bold(twice, results):
    twice("a", accuracy=0.9001), twice("b", accuracy=0.9004), twice("c", accuracy=0.85)
    assert [row[1] for row in means(results)[1:]] == ["**90.0**", "**90.0**", "85.0"]


def test_missing_failed_and_diverged_cells_are_visible(add, twice, results):
    twice("a", "x", 0.9)
    twice("b", "x", 0.8), twice("b", "y", status="failed", settings={"f": None})
    twice("c", "x", 0.5), twice("c", "y", 0.1, status="diverged")
    twice("d", "x", 0.4), twice("d", "y", 0.3), add("d", "y", seed=1, status="failed")
    assert means(results)[1:] == [
        ["a", "**90.0**", "missing", r"90.0\*"],
        ["b", "80.0", "failed", r"80.0\*"],
        ["c", "50.0", "10.0†", "10.0†"],
        ["d", "40.0", "**30.0‡**", "**30.0‡**"],
    ]


def test_a_failure_under_settings_since_corrected_is_hidden(add, results):
    add(status="failed", settings={"num_byzantine": 9, "f": None})
    add(accuracy=0.7)
    assert cells(results)[1:] == [["mean", "70.0"]]


def test_each_level_has_its_own_worst_case_and_bold(twice, results):
    for alpha, by_rule in {0.1: ((0.3, 0.4), (0.5, 0.2)), 10: ((0.9, 0.6), (0.7, 0.8))}.items():
        for aggregator, accuracies in zip("ab", by_rule, strict=True):
            for attack, accuracy in zip("xy", accuracies, strict=True):
                twice(aggregator, attack, accuracy, settings={"partition.alpha": alpha})
    assert means(results, "aggregator", ["partition.alpha", "attack"], worst_case="only") == [
        ["aggregator", "partition.alpha = 0.1", "partition.alpha = 10"],
        ["a", "**30.0 (x)**", "60.0 (y)"],
        ["b", "20.0 (y)", "**70.0 (x)**"],
    ]
    assert [(row[0], row[1], row[-1]) for row in means(results)[1:]] == [
        ("0.1", "a", "**30.0**"),
        ("0.1", "b", "20.0"),
        ("10", "a", "60.0"),
        ("10", "b", "**70.0**"),
    ]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"local.lr": 0.5}, "local.lr"),
        ({"num_byzantine": 3, "f": 3}, "num_byzantine"),
        ({"f": 3}, "f"),
        ({"partition.name": "dirichlet", "partition.alpha": 1}, "partition"),
        ({"attack.start": 3}, "attack.start"),
    ],
)
def test_runs_that_differ_in_a_hidden_key_are_never_averaged(add, results, settings, named):
    add(seed=0), add(seed=1, settings=settings)
    with pytest.raises(InputError, match=f"differ in {named}: add {named} to --rows"):
        table(results, "aggregator", "attack")
    assert set(table(results, "aggregator").to_frame().seeds) == {1}


def test_incidental_keys_do_not_split_a_cell(add, results):
    add(seed=0), add(seed=1, settings={"results_dir": "elsewhere", "experiment.name": "demo"})
    assert list(table(results, "aggregator", "attack").to_frame().seeds) == [2]


def test_cells_that_differ_in_a_hidden_key_get_a_note(add, results):
    add("clip", "x", settings={"aggregator.tau": 1}), add("median", "x")
    add("median", "y", settings={"attack.z": 1})
    assert table(results).notes == []
    add("clip", "y", version="v2", settings={"aggregator.tau": 5, "attack.z": 1, "local.lr": 1})
    shown = table(results)
    assert shown.notes == [
        "cells also differ in aggregator.tau (1, 5)",
        "cells come from different versions of aggregator=clip: run the sweep again",
    ]
    assert r"$\neq$" in shown.to_latex() and "local.lr (0.1, 1)" in shown.to_latex()


@pytest.mark.parametrize(
    ("unlike", "reason"),
    [
        ({"settings": {"rounds": 8}}, "differ in rounds"),
        ({"seed": 1}, "different seeds"),
        ({"sources": {"aggregator": "v1", "data": "other"}}, "versions of dataset"),
    ],
)
def test_unlike_rivals_are_marked_in_every_format(unlike, reason, add, results):
    add("mean", sources={"aggregator": "v1", "data": "one"}), add("median", **unlike)
    shown = table(results, rows="aggregator")
    assert shown.to_frame().unlike.all() and reason in shown.to_markdown()
    assert shown.to_latex().count(r"50.0\textsuperscript{$\neq$}") == 2


def test_a_crash_is_the_worst_case(add, results):
    (
        add("brittle", "weak", 0.9),
        add("brittle", "strong", status="failed", error="x", blame="server"),
    )
    add("sound", "weak", 0.8), add("sound", "strong", 0.3)
    add("poor", "weak", 0.8), add("poor", "strong", 0.2)
    frame = table(results, "aggregator", "attack", bold="best").to_frame()
    worst = frame[frame.attack == "worst case"].set_index("aggregator")
    assert (worst.status["brittle"], worst.best.to_dict()) == (
        "crashed",
        {"brittle": False, "poor": False, "sound": True},
    )


@pytest.mark.parametrize(
    ("measures", "bold", "scale"),
    [
        ({}, [], 1),
        ({"error_rate": [False, True]}, ["median"], 100),
        ({"error_rate": [True, False]}, ["mean"], 1),
    ],
)
def test_only_a_declared_metric_has_a_best_and_a_worst(measures, bold, scale, add, results):
    for attack in ("x", "y"):
        add("mean", attack, error_rate=0.9, metric_info=measures)
        add("median", attack, error_rate=0.1, metric_info=measures)
    frame = table(results, "aggregator", "attack", metric="error_rate", bold="best").to_frame()
    assert sorted(set(frame.aggregator[frame.best])) == bold
    assert ("worst case" in set(frame.attack)) == bool(measures)
    assert frame["mean"].max() == pytest.approx(0.9 * scale)


def test_filters_order_exclude_and_spare_options_without_the_parameter(add, results):
    add("clip", accuracy=0.1, settings={"aggregator.tau": 0.1})
    add("clip", accuracy=0.2, settings={"aggregator.tau": 10.0})
    add("median", accuracy=0.3), add("mean", accuracy=0.4)
    chosen = table(results, where={"aggregator.tau": "1e1", "aggregator!": "mean"}).to_frame()
    assert list(zip(chosen.aggregator, chosen["mean"], strict=True)) == [
        ("clip", 20),
        ("median", 30),
    ]
    ordered = table(results, where={"aggregator": ["median", "mean"]}).to_frame()
    assert list(ordered.aggregator) == ["median", "mean"]


def test_numbers_sort_by_size(add, results):
    for lr in (10, 0.5, 2, 1e-5):
        add(settings={"local.lr": lr})
    assert list(table(results).to_frame()["local.lr"]) == ["1e-05", "0.5", "2", "10"]


def test_a_filtered_frame_is_a_source(add, results):
    add("a"), add("b")
    runs = byzlab.load(results)
    assert list(table(runs[runs.aggregator == "b"]).to_frame().aggregator) == ["b"]


def test_several_metrics_are_a_key(twice, results):
    twice("a", accuracy=0.9, loss=0.25), twice("b", accuracy=0.8, loss=0.125)
    assert means(results, "metric", "aggregator", ["loss", "accuracy"])[1:] == [
        ["Test loss", "0.250", "**0.125**"],
        ["Test accuracy (%)", "**90.0**", "80.0"],
    ]


def test_a_scenario_s_level_stands_for_the_counts_that_follow_from_it(add, results):
    for level in (1, 2):
        scenario = {"name": "mix", "level": level, "noise": {"count": [2, 4]}}
        add(settings={"scenario": scenario, "num_byzantine": 2 * level, "f": 2 * level})
    assert (table(results).col_keys, table(results).notes) == (["scenario.level"], [])


def test_captions_take_the_metric_s_label_and_the_filter(add, results):
    add(attack="alie"), add(attack="ipm")
    chosen = table(results, where={"attack": "alie"}, labels={"accuracy": "Top-1"})
    assert r"\caption{Top-1, ALIE: 1 seed. Set-up" in chosen.to_latex()


def test_a_heading_names_only_the_parameters_that_vary_within_its_attack(add, results):
    add(attack="x"), add(attack="y"), add(attack="y", settings={"attack.start": 3})
    assert cells(results)[0][1:4] == ["x", "y, attack.start = 1", "y, attack.start = 3"]


@pytest.mark.parametrize("metric", ["detection_precision", "detection_precision@last2"])
def test_precision_is_undefined_while_nobody_attacks(add, results, metric):
    quiet = {"detection_precision": 0.0, "detection_recall": None}
    caught = {"detection_precision": 0.6, "detection_recall": 1.0}
    add("krum", "none", rows=[{"round": 1, **quiet}], **quiet)
    add("krum", "alie", rows=[{"round": 1, **caught}, {"round": 2, **quiet}], **caught)
    assert cells(results, metric=metric)[1] == ["krum", "n/a", "60.0", "60.0"]


def test_a_dash_has_its_reason_in_every_format_and_is_no_failure(add, results):
    add("bulyan", status="failed", illegal=True, error="needs 4f + 3 clients"), add("mean")
    shown, reason = table(results), "method does not apply: needs 4f + 3 clients"
    assert all(reason in text for text in (str(shown), shown.to_markdown(), shown.to_latex()))
    cell = shown.to_frame().set_index("aggregator").loc["bulyan"]
    assert (cell.failed, cell.illegal, cell.reason) == (0, 1, "needs 4f + 3 clients")


def test_reasons_too_long_for_a_caption_become_notes(add, results):
    for name in "abc":
        add(name, status="failed", illegal=True, error=name * 90)
    caption = next(x for x in table(results).to_latex().splitlines() if x.startswith(r"\caption"))
    assert caption.endswith("A dash: the method does not apply.}")
    assert all(name * 90 in table(results).to_markdown() for name in "abc")


def test_an_experiments_table_shows_the_repair_only_if_a_run_has_one(add, results):
    asked = {"experiment.name": "mine", "experiment.report": {"cols": ["aggregator", "repair"]}}
    for name, shown in (("none", ["aggregator"]), ("clp", ["aggregator", "repair"])):
        add(settings=asked | {"repair.name": name})
        [(_, spec, _)] = stored_tables(read_runs(results))
        assert spec.cols == shown
