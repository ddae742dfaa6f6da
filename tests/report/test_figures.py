import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from byzlab import InputError
from byzlab.report import figures
from byzlab.report.palette import looks


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_are_means_with_a_band_of_one_deviation(add, results, ax):
    for seed, curve in enumerate([[0.1, 0.5], [0.2, 0.7], [0.3, 0.9]]):
        add("krum", seed=seed, curve=curve)
    assert figures.curves(results, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[1, 20], [2, 70]])
    band = {tuple(point) for point in ax.collections[0].get_paths()[0].vertices.round(6)}
    assert band == {(1, 10), (1, 30), (2, 50), (2, 90)}
    assert legend(ax) == ["Krum"]


def test_a_diverged_seed_stays_in_the_curve_at_chance(add, results, ax):
    add(seed=0, curve=[0.5, 0.7, 0.9, 0.9])
    rows = [{"round": 1, "accuracy": 0.5}, {"round": 2}]
    add(seed=1, accuracy=0.1, status="diverged", rows=rows)
    line, cross = figures.curves(results, ax=ax).lines
    np.testing.assert_allclose(line.get_ydata(), [50, 40, 50, 50])
    assert list(cross.get_xdata()) == [2]


def test_seeds_on_different_clocks_hold_their_last_value(add, results, ax):
    for seed, points in enumerate([[(1, 0.2), (5, 0.6)], [(2, 0.4), (3, 0.8)]]):
        add(seed=seed, rows=[{"simulated_seconds": t, "accuracy": a} for t, a in points])
    figures.curves(results, x="simulated_seconds", ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[2, 30], [3, 50], [5, 70]])


@pytest.mark.parametrize("draw", [figures.curves, figures.heatmap, figures.attacker_share])
def test_figures_never_average_over_a_hidden_key(add, results, ax, draw):
    add(attack="alie"), add(attack="alie", seed=1, settings={"local.lr": 1})
    with pytest.raises(InputError, match=r"differ in local\.lr"):
        draw(results, ax=ax)


def test_attacker_share_starts_from_the_runs_without_an_attack(add, results, ax):
    for attackers, clean, attacked in [(1, 0.9, 0.8), (4, 0.7, 0.3)]:
        settings = {"num_byzantine": attackers, "f": attackers}
        add("krum", "none", clean, settings=settings)
        add("krum", "alie", attacked, settings=settings | {"attack.z": 1})
    add("median", "none", 0.99)
    (line,) = figures.attacker_share(results, where={"attack": "alie"}, ax=ax).lines
    np.testing.assert_allclose(line.get_xydata(), [[0, 90], [10, 80], [40, 30]])


def test_the_heat_map_shows_the_table(add, results, ax):
    add("a", "x", 0.5), add("a", "y", 0.1, status="diverged"), add("b", "x", 0.25)
    figures.heatmap(results, ax=ax)
    assert [text.get_text() for text in ax.texts] == [
        "50.0",
        "10.0†",
        "10.0†",
        "25.0",
        "–",
        "25.0*",
    ]
    assert ax.collections[0].get_array().tolist() == [[50, 10, 10], [25, None, 25]]


@pytest.mark.parametrize("draw", [figures.curves, figures.heatmap])
def test_names_stay_text(add, results, draw):
    add(r"_$\frac$"), add("b")
    ax = draw(results)
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)  # A formula would fail to parse.
    texts = ax.get_legend().get_texts() if draw is figures.curves else ax.get_yticklabels()
    assert texts[0].get_text() == r"_\$\frac\$"
    pyplot.close(ax.figure)


@pytest.fixture
def one(add):
    """Three clients, of which client 0 attacks from round 2."""
    norms = {str(c): {"last": c + 1, "short": c + 10, "long": c + 100} for c in range(3)}
    rows = [
        {"selected": [0, 1, 2], "attackers": [], "excluded": [1], "verdicts": {"2": "unreliable"}},
        {"selected": [0, 1], "attackers": [0], "excluded": []},
        {"selected": [0], "attackers": [0], "excluded": [0], "verdicts": {"0": "noise"}},
    ]
    return add(
        rows=[{"round": r, "accuracy": 0.5, "norms": norms} | row for r, row in enumerate(rows, 1)],
        settings={"num_clients": 3},
        roles={"0": "sign_flip"},
        class_counts=[[1, 2], [3, 4], [5, 6]],
        class_names=["cat", "dog"],
        confusion=[[3, 1], [0, 0]],
    )


def test_verdicts_are_set_against_the_truth(one, ax):
    image = figures.verdicts(one, ax=ax).images[0]
    colours = (patch.get_facecolor() for patch in ax.get_legend().get_patches())
    meaning = dict(zip(colours, legend(ax), strict=True))
    assert [
        [meaning[tuple(pixel)] for pixel in row] for row in image.to_rgba(image.get_array())
    ] == [
        ["Honest, excluded", "Honest, kept", "No update"],
        ["Flagged, but kept", "No update", "No update"],
        ["Honest, kept", "Attacker, kept", "Attacker, excluded"],
    ]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["Honest (2)", "Sign flip (1)"]


def test_norms_are_coloured_by_role(one, ax):
    lines = figures.norms(one, "short", ax=ax).lines
    colour = {y: line.get_color() for line in lines for y in line.get_ydata()}
    assert colour[11] == colour[12] != colour[10]


def test_selection_counts(one, ax):
    assert [bar.get_height() for bar in figures.selection_counts(one, ax=ax).patches] == [3, 2, 1]


def test_class_mix(one, ax):
    assert figures.class_mix(one, ax=ax).images[0].get_array().tolist() == [[1, 3, 5], [2, 4, 6]]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["cat", "dog"]


def test_confusion_is_in_percent_of_the_true_class(one, ax):
    assert figures.confusion(one, ax=ax).images[0].get_array().tolist() == [[75, 25], [0, 0]]


def test_a_figure_of_one_run_refuses_several(one, add, results, ax):
    add("krum", settings={"num_clients": 3})
    with pytest.raises(InputError, match="one run, not 2: choose one by aggregator"):
        figures.verdicts(results, ax=ax)


def test_a_single_run_gets_its_own_figures(one, report):
    report(folder=one, figures=None)
    drawn = {path.stem for path in (one / "report").glob("*.pdf")}
    assert drawn >= {"verdicts", "norms", "selection_counts", "class_mix", "confusion"}


def test_verdicts_show_only_the_updates_that_a_round_judged(add, ax):
    common = {"selected": [0, 1], "attackers": [], "excluded": []}
    rows = [{"round": 1, "late": [1], **common}, {"round": 2, "staleness": {"2": 1}, **common}]
    folder = add(rows=rows, settings={"num_clients": 3}, roles={})
    is_drawn = figures.verdicts(folder, ax=ax).images[0].get_array() > 0
    assert is_drawn.tolist() == [[True, False], [False, False], [False, True]]


def test_a_method_keeps_its_colour_where_another_lacks_the_field(add, results):
    add("a"), add("b", rows=[{"round": 1, "accuracy": 0.5, "false_alarm_rate": 0.1}])
    both, one = Figure().subplots(2)
    figures.curves(results, ax=both), figures.curves(results, field="false_alarm_rate", ax=one)
    assert one.lines[0].get_color() == both.lines[1].get_color() != both.lines[0].get_color()


def test_a_method_looks_the_same_whoever_is_beside_it(add, results):
    for name in ("mean", "bulyan", "krum", "dnc", "mine"):
        add(name)

    def looks_of(*names):
        ax = figures.curves(results, where={"aggregator": names}, ax=Figure().subplots())
        lines = zip(names, ax.lines, strict=True)
        return {name: (line.get_color(), line.get_marker()) for name, line in lines}

    everyone = looks_of("mean", "bulyan", "krum", "dnc", "mine")
    assert looks_of("mine", "krum").items() <= everyone.items()
    assert len(set(everyone.values())) == 5


def test_variants_of_a_method_differ_by_their_dashes(add, results, ax):
    add("krum"), add("krum", settings={"pre.name": "nnm"})
    plain, mixed = figures.curves(results, ["aggregator", "pre"], ax=ax).lines
    assert plain.get_color() == mixed.get_color()
    assert plain.get_linestyle() != mixed.get_linestyle()


def test_the_users_method_is_emphasised(add, results, ax, refusal):
    add("krum"), add("mine")
    krum, mine = figures.curves(results, emphasise="mine", ax=ax).lines
    assert mine.get_linewidth() > 2 * krum.get_linewidth() and mine.zorder > krum.zorder
    assert "did you mean 'mine'" in refusal("--emphasise", "mien")


def test_verdicts_name_each_client(one, ax):
    (ids,) = figures.verdicts(one, ax=ax).child_axes
    assert [text.get_text() for text in ids.get_yticklabels()] == ["1", "2", "0"]


def test_a_metric_without_a_course_costs_only_its_own_curves(add, report, results, caplog):
    add("a", seconds=2.0), add("b", seconds=3.0)
    report("--metric", "seconds", "accuracy", figures=["curves", "heatmap"])
    drawn = {path.stem.removeprefix("seconds-accuracy-") for path in results.glob("report/*.png")}
    assert drawn == {"accuracy-curves", "accuracy-heatmap", "seconds-heatmap"}
    assert "no run's rounds.jsonl has `seconds` by round" in caplog.text


@pytest.mark.parametrize("emphasise", ["mine", ()])
def test_four_variants_differ_in_colour_and_without_it(add, results, ax, emphasise):
    add("krum"), add("median")
    for k in range(4):
        add("mine", settings={"aggregator.k": k})
    lines = figures.curves(
        results, ["aggregator", "aggregator.k"], emphasise=emphasise, ax=ax
    ).lines
    assert len({line.get_color() for line in lines}) == 6
    assert len({line.get_marker() for line in lines}) == 6
    assert len({str(line._unscaled_dash_pattern) for line in lines[2:]}) == 4


@pytest.mark.parametrize(("rules", "variants"), [(36, 1), (1, 36), (12, 3)])
def test_no_two_lines_look_alike_in_grey(rules, variants):
    series = [(f"rule{r}", str(v)) for r in range(rules) for v in range(variants)]
    chosen = looks(["aggregator", "aggregator.k"], series).values()
    assert len({(look.marker, look.dash) for look in chosen}) == 36


def test_logarithmic_axes(add, results, ax):
    add(curve=[0.001, 0.1]), add(seed=1, curve=[0.009, 0.9])
    figures.curves(results, log="xy", ax=ax)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert 0.01 < ax.get_ylim()[0] < 0.5  # although the band goes below 0
    with pytest.raises(InputError, match="axis"):
        figures.curves(results, log="z")


def test_a_logarithmic_axis_keeps_zero(add, results, ax):
    add(accuracy=0.9), add(attack="alie", accuracy=0)
    figures.attacker_share(results, log=["x", "y"], ax=ax)
    assert (ax.get_xscale(), ax.get_yscale()) == ("symlog", "symlog")
    assert ax.get_xlim()[0] <= 0 and ax.get_ylim()[0] <= 0


def test_a_heat_maps_colours_can_be_logarithmic(add, results, ax, report, refusal):
    for name, loss in {"a": 1, "b": 10, "c": 100}.items():
        add(name, loss=loss)
    add("d", status="failed", illegal=True, error="needs $more$")
    figures.heatmap(results, metric="loss", log="y", ax=ax)
    assert ax.collections[0].norm(10) == pytest.approx(0.5)
    assert ax.get_xlabel().endswith(r"does not apply: needs \$more\$")
    assert "log.0" in refusal("--log", "z")


def test_a_diverged_seeds_last_loss_leaves_the_mean(add, results, ax):
    add(rows=[{"round": r, "loss": 3.0} for r in (1, 2, 3)])
    add(seed=1, status="diverged", rows=[{"round": 1, "loss": 1.0}, {"round": 2}])
    line, cross = figures.curves(results, field="loss", ax=ax).lines
    assert (list(line.get_ydata()), list(cross.get_xdata())) == ([2, 3, 3], [2])


@pytest.mark.parametrize(("draw", "end"), [(figures.curves, 2), (figures.attacker_share, 20)])
def test_divergence_without_a_value_is_marked_on_the_worse_edge(add, results, ax, draw, end):
    add("mean", "x", status="diverged", rows=[{"round": 1, "loss": 1.0}, {"round": 2}])
    if draw is figures.attacker_share:
        add(loss=1.0)
    cross = draw(results, "aggregator", "loss", ax=ax).lines[-1]
    assert cross.get_xydata().tolist() == [[end, 1]] and "A run diverged" in legend(ax)
    assert cross.get_transform() == ax.get_xaxis_transform()


def test_verdicts_merge_rounds_and_keep_every_attack(add, ax):
    common = {"selected": [0], "excluded": [0]}
    rows = [{"round": r, "attackers": [0] * (r % 4 == 2), **common} for r in range(1, 1201)]
    figures.verdicts(add(rows=rows, settings={"num_clients": 1}, roles={}), ax=ax)
    assert legend(ax) == ["Attacker, excluded"] and ax.images[0].get_array().shape == (1, 300)
