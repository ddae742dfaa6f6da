import pytest

import byzlab
from byzlab.errors import InputError
from byzlab.measures.attack_success import lifespan
from byzlab.report import figures, table

DOOR = ["attack=model_replacement", "num_byzantine=4", "success.unpoisoned=true"]


def test_the_unpoisoned_rate_is_that_of_the_run_without_an_attack():
    shared = ["aggregator=trimmed_mean", "per_round=12", "rounds=6", "eval_every=4"]
    attacked, clean = byzlab.build([*DOOR, *shared]), byzlab.build(["num_byzantine=4", *shared])
    while not attacked.done:
        row, _ = attacked.step(), clean.step()
    twin = attacked.measures["AttackSuccess"].unpoisoned
    assert twin.model_at(7).sha256() == clean.server.model.sha256()
    stamped = attacked.adversary.success_sets()["model_replacement"].inputs
    fooled = (clean.model()(stamped).argmax(dim=1) == 0).double().mean()
    assert row["unpoisoned_success"] == pytest.approx(float(fooled))
    assert row["unpoisoned_success"] < row["attack_success"]


def test_measuring_it_changes_nothing_and_resumes(run, resumes):
    hashes = {run(*settings, "rounds=3").summary["model_sha256"] for settings in (DOOR, DOOR[:2])}
    assert len(hashes) == 1
    resumes(*DOOR, "local.momentum=0.5", "local.keep_state=true", "rounds=5", after=2)


@pytest.mark.parametrize(
    ("course", "expected"),
    [
        ({4: 0.9, 5: 0.9, 6: 0.5, 7: 0.4, 8: 0.9}, (2, False)),
        ({4: 0.9, 5: 0.4, 6: 0.9}, (0, False)),
        ({3: 0.2, 6: 0.4, 9: 0.1}, (0, False)),
        ({3: 0.9, 6: 0.4, 9: 0.1}, (1, False)),
        ({3: 0.2, 6: 0.8, 9: 0.1}, (4, False)),
        ({5: 0.9, 9: 0.6}, (4, True)),
    ],
)
def test_lifespan_by_hand(course, expected):
    assert lifespan(course, stop=5, threshold=0.5) == expected


def test_a_run_reports_its_lifespan_and_a_report_marks_and_draws_it(run):
    result = run(*DOOR, "attack.stop=5", "rounds=8")
    assert (result.summary["lifespan"], result.summary["lifespan_censored"]) == (3, True)
    folder = result.path.parent
    assert "3.0⁺" in table(folder, metric="lifespan").to_markdown()
    assert "⁺" not in table(folder, metric="accuracy").to_markdown()
    poisoned, unpoisoned, threshold = figures.lifespan(folder).lines
    assert poisoned.get_xdata().tolist() == [0, 1, 2, 3]
    assert poisoned.get_ydata()[-1] == pytest.approx(100 * result.summary["attack_success"])
    assert unpoisoned.get_ydata()[-1] == pytest.approx(100 * result.summary["unpoisoned_success"])
    assert threshold.get_ydata() == [50, 50]


def test_an_attack_that_lasts_to_the_end_has_no_lifespan(run):
    assert "lifespan" not in run(*DOOR[:2], "attack.stop=2", "rounds=2").summary


@pytest.mark.parametrize(
    "settings",
    [["attack=alie", "success.unpoisoned=true"], ["attack=backdoor", "success.threshold=0.2"]],
)
def test_a_setting_without_effect_is_refused(settings):
    with pytest.raises(InputError, match="has no effect"):
        byzlab.build([*settings, "num_byzantine=4"])
