from itertools import product

import numpy as np
import pytest
import torch

import byzlab
from byzlab.objectives import Classification
from byzlab.report.tables import table


@pytest.fixture
def prices(tmp_path):
    """A plane with noise of deviation 5, around a mean that float32 would round coarsely."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 3))
    y = 1e9 + x @ [100, -50, 20] + rng.normal(0, 5, 1000)
    np.savez(tmp_path / "prices.npz", x=x[:800], y=y[:800], x_test=x[800:], y_test=y[800:])
    given = ["objective=regression", "dataset=npz", f"dataset.path={tmp_path / 'prices.npz'}"]
    return [*given, "model=logreg"], x, y


def test_the_metrics_are_in_the_targets_own_units(prices, run):
    given, x, y = prices
    result = run(*given, "log.client_tests=true", "partition=dirichlet")
    summary = result.summary
    assert summary["target_mean"] + summary["target_std"] == pytest.approx(
        [y[:800].mean(), y[:800].std()], rel=1e-12
    )
    with np.load(result.path / "model.npz") as model:
        weight, bias = (
            next(v for k, v in model.items() if part in k) for part in ("weight", "bias")
        )
    errors = (x[800:] @ weight[0] + bias) * y[:800].std() + y[:800].mean() - y[800:]
    assert summary["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert summary["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)
    assert summary["r2"] == pytest.approx(1 - np.mean(errors**2) / y[800:].var())
    assert summary["rmse"] < 6
    assert summary["client_rmse"]["mean"] == pytest.approx(summary["rmse"], rel=1e-5)
    assert not [field for field in summary if "accuracy" in field]


def test_a_table_takes_the_lowest_error_for_the_best_and_divergence_for_the_worst(prices, run):
    for rule in ("mean", "median"):
        for attack in (
            ["attack=none"],
            *(["attack=gaussian", f"seed={seed}"] for seed in range(5)),  # enough for bold
            ["attack=sign_flip", "attack.scale=1e30"],
        ):
            result = run(
                *prices[0][:-1], f"aggregator={rule}", *attack, "num_byzantine=4", "rounds=10"
            )
    cells = table(result.path.parent, "aggregator", "attack").to_frame()
    assert set(cells.metric) == {"rmse"}
    cells = cells.set_index(["aggregator", "attack"])
    assert cells["mean"]["mean", "gaussian"] > cells["mean"]["median", "gaussian"]
    assert cells.best["median", "gaussian"] and not cells.best["mean", "gaussian"]
    assert cells.status["mean", "worst case"] == "diverged"
    assert cells["mean"]["median", "worst case"] == cells["mean"]["median"].max()


def test_the_best_round_has_the_lowest_validation_error(prices):
    simulation = byzlab.build([*prices[0], "evaluation.validation=0.2", "rounds=5"])
    rows = [simulation.step() for _ in range(5)]
    best = min(rows, key=lambda row: row["validation_rmse"])
    summary = simulation.summarise(rows)
    assert (summary["best_round"], summary["best_rmse"]) == (best["round"], best["rmse"]) != (1, 0)


def test_a_report_follows_a_users_own_headline(mine, run):
    (mine / "misses.py").write_text(
        "from byzlab.objectives import Classification\n"
        "class Misses(Classification):\n"
        "    headline, higher_is_better = 'misses', False\n"
        "    def metrics(self, outputs, labels):\n"
        "        return {'misses': 1 - self.success(outputs, labels)}\n"
    )
    (mine / "objective" / "misses.yaml").write_text("_target_: misses.Misses\n")
    for rule, seed in product(("mean", "median"), range(5)):
        given = "objective=misses", f"aggregator={rule}", "attack=gaussian", "num_byzantine=4"
        result = run(*given, "rounds=5", f"seed={seed}", config_dir=mine)
    cells = table(result.path.parent, "aggregator").to_frame().set_index("aggregator")
    assert cells.metric["mean"] == "misses"
    assert cells["mean"]["mean"] > cells["mean"]["median"]
    assert cells.best.to_dict() == {"mean": False, "median": True}


@pytest.mark.parametrize("engine", ["compiled", "batched", "loop"])
def test_every_engine_takes_a_changed_loss(engine, monkeypatch):
    def deltas():
        return byzlab.build([f"engine={engine}", "local.steps=1"]).server.run_round().updates.deltas

    plain, loss = deltas(), Classification.loss
    monkeypatch.setattr(Classification, "loss", lambda _, *pair: 3 * loss(*pair))
    torch.testing.assert_close(deltas(), 3 * plain)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("attack=label_flip", "this objective has none"),
        ("attack=backdoor", "this objective has none"),
        ("evaluation.metric=accuracy", "is rmse or loss"),
        ("objective.std=[1,2]", "one for each of the 1 targets"),
    ],
)
def test_what_has_no_meaning_for_numbers_is_refused(prices, override, message):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build([*prices[0], "num_byzantine=2", override])


def test_numbers_are_not_taken_for_classes(prices):
    with pytest.raises(byzlab.InputError, match="set objective=regression"):
        byzlab.build(prices[0][1:])
