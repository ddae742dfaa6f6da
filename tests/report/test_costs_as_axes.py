from itertools import accumulate

import pytest

import byzlab
from byzlab.cli.report import main as report
from byzlab.report.figures import curves
from byzlab.report.loading import gather
from byzlab.report.metrics import Metric

PER_ROUND = {"bytes_written": 20 * 4 * 7510, "samples": 1437}


@pytest.mark.parametrize("x", PER_ROUND)
def test_an_axis_and_a_target_count_from_the_start(x, run):
    folder = run("rounds=6", "eval_every=2").path
    [line] = curves(folder, x=x).get_lines()
    assert line.get_xdata().tolist() == [*accumulate([PER_ROUND[x]] * 6)][1::2]
    [stored] = gather(folder)
    target = stored.rounds()[3]["accuracy"]
    assert Metric.parse(f"{x}@accuracy={target}").measure(stored) == 4 * PER_ROUND[x]


def test_thinned_rounds_cannot_be_added_up(run, tmp_path):
    report([str(run("rounds=2").path.parent), "--export", str(tmp_path / "small")])
    with pytest.raises(byzlab.InputError, match="exported without"):
        curves(tmp_path / "small", x="bytes_written")


def test_a_tiny_value_is_shown_with_an_exponent():
    assert Metric.parse("optimality_gap").format(5.551e-17) == "5.55e-17"
