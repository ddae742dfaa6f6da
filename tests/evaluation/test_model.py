import pytest
import torch
from sklearn.metrics import confusion_matrix, log_loss, precision_recall_fscore_support

import byzlab
from byzlab.objectives.classification import class_scores

FLIP_AND_BACKDOOR = [
    "scenario=custom",
    "+attack@scenario.flip=targeted_flip",
    "+scenario.flip.count=6",
    "+attack@scenario.door=backdoor",
    "+scenario.door.count=6",
]


def test_class_scores_by_hand():
    """Class 2 is never predicted, and class 3 never occurs."""
    scores = class_scores(torch.tensor([0, 0, 1, 1, 1]), torch.tensor([0, 0, 0, 1, 2]), 4)
    assert scores == {
        "precision": [1, 1 / 3, 0, 0],
        "recall": [2 / 3, 1, 0, 0],
        "f1": [0.8, 0.5, 0, 0],
        "confusion": [[2, 1, 0, 0], [0, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]],
    }


def test_a_round_agrees_with_scikit_learn():
    simulation = byzlab.build([])
    row, test = simulation.step(), simulation.workload.data.dataset.test
    chances = simulation.model()(test.inputs).detach().double().softmax(dim=1)
    predicted = chances.argmax(dim=1)
    scores = precision_recall_fscore_support(test.labels, predicted, zero_division=0)
    for name, expected in zip(("precision", "recall", "f1"), scores, strict=False):
        assert row[name] == pytest.approx(expected.tolist())
    assert row["confusion"] == confusion_matrix(test.labels, predicted).tolist()
    assert row["loss"] == pytest.approx(log_loss(test.labels, chances), rel=1e-5)
    assert row["accuracy"] == int((predicted == test.labels).sum()) / len(test)
    assert "attack_success" not in row


def test_success_is_the_mean_over_groups_that_have_a_target(run):
    summary = run(*FLIP_AND_BACKDOOR, "rounds=3").summary
    ones, by_group = summary["confusion"][1], summary["attack_success_by_group"]
    assert by_group["flip"] == ones[7] / sum(ones) != by_group["door"]
    assert summary["attack_success"] == pytest.approx((by_group["flip"] + by_group["door"]) / 2)


@pytest.mark.parametrize(("attack", "success"), [("backdoor", 1), ("label_flip", None)])
def test_a_diverged_run_counts_as_the_attacks_success(run, attack, success):
    summary = run(f"attack={attack}", "num_byzantine=2", "server.lr=1e38", "rounds=4").summary
    assert summary["status"] == "diverged"
    assert summary.get("attack_success") == success
