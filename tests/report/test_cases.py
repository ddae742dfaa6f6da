"""Named cases, and the headings of rows and columns."""

import csv
import io
import json

import pytest
from matplotlib.figure import Figure

import byzlab
from byzlab import InputError
from byzlab.config.composition import Composer
from byzlab.report import figures, table
from byzlab.sweeps.sweepers import run_sweep
from tests.report.conftest import named
from tests.report.test_tables import means

ABLATED = ["aggregator", "aggregator.clip", "pre"]
VARIANTS = {
    "Ours": ({"aggregator.clip": True, "pre.name": "nnm"}, 0.9),
    "w/o clipping": ({"aggregator.clip": False, "pre.name": "nnm"}, 0.5),
    "Bare, plain": ({"aggregator.clip": False}, 0.3),
}


@pytest.fixture
def ablation(add):
    for seed in (0, 1):
        for place, (name, (settings, accuracy)) in enumerate(VARIANTS.items()):
            add("mine", "alie", accuracy, seed, settings=settings | named(name, place, ABLATED))
        add("median", "alie", 0.6, seed)


def first_column(results, *arguments, **options):
    return [row[0] for row in means(results, *arguments, **options)[1:]]


@pytest.mark.parametrize("layout", [(), ("case", "attack"), ("aggregator", "attack")])
def test_names_are_the_rows_in_the_experiments_order(ablation, results, layout):
    assert means(results, *layout) == [
        ["aggregator", "alie"],
        ["median", "60.0"],
        ["Ours", "**90.0**"],
        ["w/o clipping", "50.0"],
        ["Bare, plain", "30.0"],
    ]
    assert "differ" not in table(results, *layout).to_markdown()


def test_a_later_copy_without_a_name_takes_no_cell_away(ablation, add, results):
    add("mine", "alie", 0.9, 0, settings=VARIANTS["Ours"][0])
    assert first_column(results) == ["median", *VARIANTS]


def test_a_parameter_may_follow_the_number_of_attackers(add, results):
    for count in (1, 2):
        add("mine", "alie", 1 / count, settings={"num_byzantine": count, "aggregator.cut": count})
    [line] = figures.attacker_share(results, "aggregator").lines[:1]
    assert line.get_ydata().tolist() == [100, 50]


def test_parameters_that_are_asked_for_replace_the_names(ablation, results):
    assert means(results, ABLATED, "attack")[2] == ["mine", "false", "none", "30.0"]


def test_names_reach_csv_frames_legends_and_heat_maps(ablation, results):
    expected = ["Ours", "w/o clipping", "Bare, plain"]
    lines = list(csv.DictReader(io.StringIO(table(results).to_csv())))[1:]
    assert [(x["aggregator"], x["case"]) for x in lines] == [("mine", name) for name in expected]
    assert list(byzlab.load(results)["case"][:3]) == expected
    legend = figures.curves(results, ax=Figure().subplots()).get_legend().get_texts()
    ticks = figures.heatmap(results, ax=Figure().subplots()).get_yticklabels()
    for texts in (legend, ticks):
        assert [text.get_text() for text in texts] == ["Median", *expected]


def test_the_command_takes_names_with_spaces_and_commas(ablation, report, results):
    chosen = "--where", "case=Bare, plain,w/o clipping", "--against", "Bare, plain"
    report(*chosen, "--emphasise", "w/o clipping", "--no-html")
    text = (results / "report" / "accuracy.md").read_text()
    assert "| Bare, plain | 30.0 ± 0.0 |\n| w/o clipping | **50.0 ± 0.0↑** |\n" in text
    assert "worse than Bare, plain (" in text and "Ours" not in text


def test_a_new_name_reaches_the_runs_that_were_not_requested_again(add, results):
    old, new = named("Old", 0, ["aggregator"]), named("New", 0, ["aggregator"])
    add("mine", "x", settings=old), add("mine", "y", settings=old)
    add("mine", "x", seed=1, settings=new), add("mine", "x", seed=2)
    frame = table(results, worst_case="hide").to_frame()
    assert list(zip(frame["case"], frame.seeds, strict=True)) == [("New", 3), ("New", 1)]


def test_a_case_that_was_edited_is_not_averaged_with_its_past(add, results):
    for tau in (1, 2):
        add("mine", settings={"aggregator.tau": tau} | named("Ours", 0, ["aggregator.tau"]))
    assert first_column(results) == ["Ours (tau = 1)", "Ours (tau = 2)"]
    with pytest.raises(InputError, match=r"differ in aggregator\.tau"):
        table(results, "case", "attack")


def test_a_name_for_several_rules_keeps_them_apart(add, results):
    for rule in ("krum", "median"):
        add(rule, settings=named("tuned", 0, ["aggregator"]))
    assert first_column(results) == ["krum, tuned", "median, tuned"]


def test_the_worst_case_is_over_named_attacks_and_names_one(add, results):
    for place, (name, scale, accuracy) in enumerate([("Weak", 1, 0.8), ("Strong", 9, 0.2)]):
        attack = {"attack.scale": scale} | named(name, place, ["attack", "attack.scale"], "threat")
        add("mine", "flip", accuracy, settings=attack | named("Ours", 0, ["aggregator"]))
    assert means(results) == [
        ["aggregator", "Weak", "Strong", "worst case"],
        ["Ours", "80.0", "20.0", "20.0"],
    ]
    assert means(results, worst_case="only")[1] == ["Ours", "20.0 (Strong)"]
    assert means(results, where={"case": "Weak"})[1] == ["Ours", "80.0"]
    with pytest.raises(InputError, match=r"choose case\.\w+ or case\.\w+"):
        table(results, "case")


def test_named_conditions_are_not_ranked_against_each_other(add, results):
    for place, (name, alpha, score) in enumerate([("Mild", 9, 0.9), ("Harsh", 0.1, 0.5)]):
        settings = {"partition.alpha": alpha} | named(name, place, ["partition.alpha"])
        add("a", accuracy=score, settings=settings), add("b", accuracy=0.7, settings=settings)
    assert means(results, bold="best") == [
        ["aggregator", "Mild", "Harsh"],
        ["a", "**90.0**", "50.0"],
        ["b", "70.0", "**70.0**"],
    ]


def test_an_ablation_of_local_training_is_the_rows(add, results):
    add(settings=named("Full", 0, ["local.lr"]))
    add(settings={"local.lr": 1} | named("Fast", 1, ["local.lr"])), add(settings={"local.lr": 2})
    assert first_column(results) == ["local.lr = 2", "Full", "Fast"]


def test_parameters_that_were_not_asked_for_share_their_options_column(add, results):
    add(attack="x", settings={"attack.z": 1}), add(attack="x", settings={"attack.z": 2})
    add(attack="y"), add(attack="y", settings={"attack.start": 3}), add(attack="z")
    assert means(results, cols="aggregator", worst_case="hide") == [
        ["attack", "mean"],
        *([label, "50.0"] for label in ("x (z = 1)", "x (z = 2)", "y (start = 1)")),
        *([label, "50.0"] for label in ("y (start = 3)", "z")),
    ]
    assert {"attack.z", "attack.start"} <= set(table(results, cols="aggregator").to_frame())


def test_renaming_a_case_trains_nothing(tmp_path, results, monkeypatch):
    def sweep(folder, case):
        (tmp_path / folder / "experiment").mkdir(parents=True)
        experiment = json.dumps({"cases": {"defence": [{**case, "aggregator": "median"}]}})
        (tmp_path / folder / "experiment" / "mine.yaml").write_text(experiment)
        typed = ["experiment=mine", "rounds=1", "model=logreg", f"results_dir={results}"]
        composer = Composer([*typed, "hydra/launcher=basic"], tmp_path / folder)
        assert run_sweep(composer, composer.hydra_settings())
        return first_column(results)

    assert sweep("a", {}) == ["median"]
    monkeypatch.setattr("byzlab.runs.simulation.Simulation.step", None)
    assert sweep("b", {"name": "Old"}) == ["Old"]
    assert sweep("c", {"name": "${seed} & new"}) == [r"\${seed} \& new"]
    assert sweep("d", {}) == ["median"]
