"""κ, which a run measures if its attack knows the defence, and an audit otherwise replays."""

import pytest
import torch

from byzlab.auditing.robustness import largest_coefficient
from byzlab.measures.robustness import coefficient
from byzlab.store.folder import RunFolder

PARTS = """
import byzlab
from attacks import Sees

class Mine(byzlab.Aggregator):
    def aggregate(self, updates, context):
        mean = updates.deltas.mean(dim=0)
        updates.deltas.mul_(1000)
        return mean

class Outlier(byzlab.Attack):
    sees = Sees.ALL_UPDATES

    def craft(self, view):
        mean = view.honest.mean(dim=0)
        row = mean.clone()
        row[0] += 5 * view.round * (view.honest - mean).square().sum(dim=1).mean().sqrt()
        return row

class Informed(Outlier):
    sees = Sees.DEFENCE
"""
SMALL = ["model=logreg", "num_clients=5", "num_byzantine=1", "rounds=3"]


@pytest.fixture(autouse=True)
def _saved(lab):
    (lab / "my_rule.py").write_text(PARTS)
    (lab / "attack").mkdir()
    for name in ("Outlier", "Informed"):
        (lab / "attack" / f"{name.lower()}.yaml").write_text(f"_target_: my_rule.{name}\n")


def test_by_hand():
    honest = [torch.tensor([0.0, 0.0]), torch.tensor([2.0, 0.0])]  # mean (1, 0), and variance 1
    assert coefficient(torch.tensor([1.0, 3.0]), honest) == 9


@pytest.mark.parametrize("attack", ["outlier", "informed"])
def test_a_rule_that_edits_its_input_gains_nothing(run, lab, attack):
    """One of five rows lies 5t deviations out in round t, so the mean lies t out, and κ = t²."""
    result = run(*SMALL, "aggregator=mine", f"attack={attack}", config_dir=lab)
    folder = RunFolder(result.path)
    logged = [row.get("robustness_coefficient") for row in folder.read_rounds()]
    assert logged == (pytest.approx([1, 4, 9], rel=1e-4) if attack == "informed" else [None] * 3)
    assert largest_coefficient(folder.read_config(), folder) == pytest.approx(9, rel=1e-4)


def test_nor_does_it_change_the_logged_norms(run, lab):
    result = run("model=logreg", "rounds=1", "aggregator=mine", "log.norms=true", config_dir=lab)
    [row] = RunFolder(result.path).read_rounds()
    assert all(norms["last"] == norms["long"] for norms in row["norms"].values())


def test_a_private_run_keeps_it_out_of_its_log(run, lab):
    private = "aggregator=dp_fedavg", "attack=informed"
    result = run(*SMALL, *private, config_dir=lab)
    assert "robustness_coefficient" not in result.summary
