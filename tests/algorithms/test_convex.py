import pytest
import torch
from torch.testing import assert_close

import byzlab
from tests.algorithms.problems import LR, SHARDS, X, Y, full_gradients, gradient


@pytest.mark.parametrize("engine", ["loop", "batched"])
def test_the_penalties_are_trained_on_and_measured(problem, engine):
    given = "local.weight_decay=0.2 local.nonconvex_penalty=3 log.train=true local.batch_size=9"
    simulation = problem(given, f"engine={engine}")

    def penalty(weights):
        return 0.1 * weights.square().sum() + 3 * (weights**2 / (1 + weights**2)).sum()

    for _ in range(3):
        weights, row = simulation.server.model.weights, simulation.step()
        slope = full_gradients(weights).mean(dim=0) + torch.func.grad(penalty)(weights)
        assert_close(end := simulation.server.model.weights, weights - LR * slope)
    assert row["train_loss"] == pytest.approx(float((X @ end - Y).square().mean() + penalty(end)))
    slope = gradient(end, range(len(X))) + torch.func.grad(penalty)(end)
    assert row["gradient_norm"] == pytest.approx(float(slope.norm()))
    assert "optimality_gap" not in row


def test_the_gap_is_to_the_honest_clients_optimum(problem):
    simulation = problem("local.weight_decay=0.2 log.train=true attack=sign_flip num_byzantine=1")
    [attacker], row = simulation.adversary.byzantine, simulation.step()
    honest = [sample for sample in range(len(X)) if sample not in SHARDS[attacker]]
    x, y = X[honest], Y[honest]

    def value(weights):
        return float((x @ weights - y).square().mean() + 0.1 * weights.square().sum())

    best = value(torch.linalg.solve(x.T @ x + 0.1 * len(y) * torch.eye(6).double(), x.T @ y))
    assert row["optimal_train_loss"] == pytest.approx(best, abs=1e-13)
    assert row["optimality_gap"] == pytest.approx(value(simulation.server.model.weights) - best)


@pytest.mark.parametrize("given", ["local.weight_decay=0.1", "model=logreg"])
def test_without_strong_convexity_there_is_no_gap(given):
    row = byzlab.build([given, "log.train=true"]).step()
    assert "train_loss" in row and "optimality_gap" not in row


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "optimum"), [("a9a", 0.487100159), ("w8a", 0.396997010), ("mushrooms", 0.425690720)]
)
def test_the_optimum_of_logistic_regression(name, optimum, mnist_dir):
    if not (path := mnist_dir / "libsvm" / name).exists():
        pytest.skip(f"needs libsvm/{name} under BYZLAB_DATA")
    data = f"dataset=libsvm dataset.path={path} dataset.test_path={path} dataset.unit_rows=true"
    given = f"{data} model=linear local.weight_decay=0.01 precision=float64 log.train=true"
    assert byzlab.build(given.split()).evaluate()["optimal_train_loss"] == pytest.approx(
        optimum, abs=1e-9
    )


@pytest.mark.parametrize("bias", ["true", "false"])
def test_two_classes_share_one_vector_under_every_engine(bias):
    given = ["dataset=breast_cancer", "model=linear", f"model.bias={bias}", "local.steps=3"]
    ends = [byzlab.build([*given, f"engine={engine}"]) for engine in ("loop", "batched")]
    assert ends[1].workload.traits.dense is not None
    rows = [simulation.step() for simulation in ends]
    assert_close(*(simulation.server.model.weights for simulation in ends))
    weights = ends[1].server.model.weights
    assert len(weights) == 30 + (bias == "true")
    test = ends[1].workload.data.dataset.test
    margins = (2 * test.labels - 1) * (test.inputs @ weights[:30] + weights[30:].sum())
    assert rows[1]["loss"] == pytest.approx(float((1 + (-margins).exp()).log().mean()), rel=1e-5)


def test_float64_keeps_a_files_digits(tmp_path):
    (path := tmp_path / "digits.svm").write_text("1 1:0.123456789012345\n-1 1:2\n" * 5)
    given = ["dataset=libsvm", f"dataset.path={path}", "model=linear", "num_clients=2"]
    simulation = byzlab.build([*given, "precision=float64"])
    assert simulation.workload.data.dataset.train.inputs.min().item() == 0.123456789012345
    assert simulation.server.run_round().updates.deltas.dtype == torch.float64


def test_identical_clients_hold_everything_and_so_have_no_validation():
    data = byzlab.build(["partition=identical", "aggregator=fltrust"]).workload.data
    assert {len(shard) for shard in data.shards} == {1437 - 100}
    with pytest.raises(byzlab.InputError, match="share samples"):
        byzlab.build(["partition=identical", "evaluation.validation=0.1"])


def test_the_penalty_outlasts_an_algorithm_that_replaces_the_gradient():
    given = ["algorithm=dp_sgd", "local.steps=1", "model=logreg"]
    plain, penalised = (
        byzlab.build([*given, f"local.nonconvex_penalty={p}"]).server for p in (0, 2)
    )
    start = plain.model.weights
    change = penalised.run_round().outcome.delta - plain.run_round().outcome.delta
    assert_close(change, -0.1 * 2 * 2 * start / (1 + start**2) ** 2)
