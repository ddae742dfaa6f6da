import pytest

from byzlab import InputError
from byzlab.report import table

ROWS = [
    {"round": 1, "simulated_seconds": 5},
    {"round": 2, "simulated_seconds": 7, "accuracy": 0.3, "loss": 2},
    {"round": 3, "simulated_seconds": 12, "accuracy": 0.57, "loss": 1},
    {"round": 4, "simulated_seconds": 20, "accuracy": 0.8, "loss": 0.5},
]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("accuracy", 80),
        ("detection_ratio.sign_flip", 90),
        ("recall.1", 25),
        ("accuracy@best", 57),
        ("accuracy@peak", 80),
        ("loss@peak", 0.5),
        ("accuracy@last2", 68.5),
        ("loss@last9", 3.5 / 3),
        ("rounds@accuracy=0.57", 3),
        ("rounds@accuracy=57%", 3),
        ("rounds@loss=0.9", 4),
        ("simulated_seconds@accuracy=0.5", 12),
    ],
)
def test_values(add, results, metric, expected):
    add(
        accuracy=0.8,
        rows=ROWS,
        best_round=3,
        detection_ratio={"sign_flip": 0.9},
        recall=[0.5, 0.25],
    )
    assert table(results, metric=metric).to_frame()["mean"][0] == pytest.approx(expected)


def test_the_peak_need_not_be_the_last_round(add, results):
    add(accuracy=0.4, rows=[*ROWS, {"round": 5, "accuracy": 0.4}])
    assert table(results, metric="accuracy@peak").to_frame()["mean"][0] == 80


@pytest.mark.parametrize("metric", ["accuracy@best", "accuracy@last2", "best_accuracy"])
def test_a_diverged_run_counts_as_chance_whatever_came_before(add, results, metric):
    add(accuracy=0.1, rows=ROWS, status="diverged", best_round=3, best_accuracy=0.57)
    assert table(results, metric=metric).to_frame()["mean"][0] == 10


def test_one_lucky_seed_does_not_win_a_race_to_a_target(add, results):
    add("lucky", seed=0, curve=[0.9]), add("lucky", seed=1, curve=[0.1])
    add("never", seed=0, curve=[0.1])
    add("steady", seed=0, curve=[0, 0.9]), add("steady", seed=1, curve=[0, 0, 0, 0.9])
    frame = table(results, metric="rounds@accuracy=0.5").to_frame()
    assert list(frame.status) == ["ok", "not reached", "ok"]
    assert list(frame.unreached) == [1, 1, 0]
    assert list(frame.best) == [False, False, True]


def test_a_target_never_reached_is_the_worst_case(add, results):
    add(attack="x", curve=[0.9]), add(attack="y", curve=[0.1])
    worst = table(results, metric="rounds@accuracy=0.5").to_frame().iloc[-1]
    assert (worst.status, worst.worst_attack) == ("not reached", "y")


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("acuracy", "did you mean 'accuracy'"),
        ("rounds@acuracy=0.5", "did you mean 'accuracy'"),
        ("accuracy@last0", "write it like"),
        ("rounds@accuracy=60", "write 0.6 or 60%"),
        ("accuracy@best", "validation set"),
        ("recall", "as in recall.0"),
        ("false_alarm_rate", "undefined in all"),
    ],
)
def test_a_metric_that_cannot_be_had_says_why(add, results, metric, message):
    add(recall=[0.5], false_alarm_rate=None)
    with pytest.raises(InputError, match=message):
        table(results, metric=metric)


def test_divergence_is_the_worst_loss_but_no_success_for_an_untargeted_attack(add, results):
    add(attack="backdoor", attack_success=0.3, loss=0.5), add(attack="noise", status="diverged")
    frame = table(results, "metric", "attack", ["loss", "attack_success"]).to_frame()
    assert list(frame.status) == ["ok", "diverged", "diverged", "ok", "n/a", "ok"]
