"""What surrounds a rule: validation, chains, buffers and whole runs."""

import numpy as np
import pytest
import torch

import aggregators
import byzlab
from aggregators import Aggregate, Aggregator, Context, Defence, Updates, create
from byzlab.config.options import option_names
from byzlab.core.history import History
from byzlab.core.layout import Layout
from byzlab.core.randomness import Keys

RULES = option_names("aggregator")
OPTIONS = [f"aggregator={name}" for name in RULES] + [f"pre={n}" for n in option_names("pre")]
SMALL = ["model.hidden=8", "local.steps=1", "eval_every=100"]
QUICK = {
    "aggregator=deepsight": ["aggregator.samples=50"],
    "aggregator=backdoor_indicator": ["aggregator.epochs=3", "aggregator.samples=20"],
    "aggregator=crfl": ["aggregator.vote.copies=20"],
    "aggregator=fedredefense": ["aggregator.iterations=2", "aggregator.threshold=1.2"],
    "aggregator=masa": ["aggregator.epochs=1"],
    "aggregator=snowball": [f"aggregator.{s}" for s in ("warmup=4", "epochs=2", "tuning_epochs=1")],
}


def step(name, rows, buffers, f=0):
    defence = create(name, **({"malicious": []} if name == "oracle" else {})).of_one_group()
    context = Context(1, f, History(), Keys(0), root_delta=torch.ones(rows.shape[1]))
    return defence.step(Updates.of(rows, buffers=buffers), context)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.slow
def test_every_option_resumes_with_partial_participation_and_batch_norm(option, resumes):
    early = ["aggregator.window=2", "aggregator.warmup=1"] if "fldetector" in option else []
    early += QUICK.get(option, [])
    cohorts = ["num_clients=10", "per_round=8", "num_byzantine=1", "attack=sign_flip"]
    normalised = f"model.batch_norm={'dp_fedavg' not in option}"
    if option.startswith("aggregator") and create(option.partition("=")[2]).needs.needs_graph:
        cohorts[1] = "topology=pull"
    resumes(option, *early, *SMALL, *cohorts, normalised, "rounds=7", after=5)


@pytest.mark.parametrize("name", RULES)
def test_buffers_are_combined_but_choose_nobody(name):
    rows = torch.randn(8, 5) + 1
    buffers = {
        "running_mean": torch.tensor([[0.0], [2.0]]).repeat(4, 1),
        "running_var": torch.ones(8, 1),
        "num_batches_tracked": torch.full((8,), 2**40 + 1),
    }
    before = step(name, rows, buffers, f=1)
    buffers["running_var"][3] = 1e30
    after = step(name, rows, buffers, f=1)
    assert torch.equal(after.delta, before.delta) and after.weights == before.weights
    assert after.buffers["running_mean"].item() == pytest.approx(1)
    averages = name in ("mean", "oracle", "crfl", "flcert", "lockdown")
    assert (after.buffers["running_var"].item() == 1) != averages
    counter = after.buffers["num_batches_tracked"]
    assert (counter.dtype, counter.item()) == (torch.int64, 2**40 + 1)


def test_nonfinite_rows_are_reported_and_counted_against_f():
    defence = create("trimmed_mean", f=2)
    assert defence([[1], [np.nan], [2], [6], [100]], ids=[9, 4, 7, 1, 0]).item() == 4
    assert (defence.outcome.dropped, defence.outcome.f) == ([4], 1)
    with pytest.raises(ValueError, match="2 non-finite rows were dropped"):
        defence([[np.inf], [np.nan]])


def test_the_lowest_id_wins_a_tie_wherever_its_row_is():
    assert create("krum")([[0.0], [1], [9]], ids=[5, 2, 0]).item() == 1


def test_pre_aggregators_chain_in_the_order_given():
    rows, clip = [[-1.0], [3], [4]], {"bound": 1}
    # Clipped, the rows mix to 0, 1, 1. Mixed, they are 1, 3.5, 3.5.
    assert create("mean", pre={"clip": clip, "nnm": {}}, f=1)(rows).item() == pytest.approx(2 / 3)
    assert create("mean", pre={"nnm": {}, "clip": clip}, f=1)(rows).item() == pytest.approx(1)


def test_the_command_line_orders_and_configures_a_chain():
    for order in ("clip,bucketing", "bucketing,clip"):
        simulation = byzlab.build([f"pre=[{order}]", "pre.bucketing.s=5", "aggregator=krum"])
        assert simulation.config["pre"]["name"] == order.replace(",", "+")
        assert len(simulation.step()["excluded"]) == 20 - 5


def test_a_snapshot_does_not_follow_the_live_defence():
    defence, rows = create("fldetector"), torch.randn(5, 3)
    defence(rows)
    snapshot = defence.state_dict()
    defence(rows + 1)
    assert len(snapshot["stages"][0]["changes"]) == 0


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: create("krumm"), "did you mean 'krum'"),
        (lambda: create("krum", neighbors=2), "aggregator.neighbours"),
        (lambda: create("krum", f=-1), "whole number"),
        (lambda: create("mean", pre={"bucketing": {"s": 0}}), "pre.bucketing.s"),
        (lambda: create("mean", pre=["clip", "clip"]), "once"),
        (lambda: create("foolsgold", pre="bucketing"), "merges their rows"),
        (lambda: create("fltrust")(torch.ones(2, 3), root_delta=[1.0]), "shape of one row"),
        (lambda: Defence(create("mean").rule, [object()]), "PreAggregator"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(byzlab.InputError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (torch.ones(1, 3), r"shape \[3\]"),
        (Aggregate(torch.ones(3), np.array([1, -1])), "weight of 0 or more"),
        (Aggregate(torch.ones(3), np.ones(3)), "each of its 2 rows"),
        (Aggregate(torch.ones(3), verdicts=["benign"]), "one verdict"),
    ],
)
def test_a_malformed_answer_is_named(answer, message):
    class Fixed(Aggregator):
        def aggregate(self, updates, context):
            return answer

    with pytest.raises(byzlab.InputError, match=message):
        Defence(Fixed())(torch.ones(2, 3))


@pytest.mark.parametrize(("features", "excluded"), [("output_layer", [0, 1]), ("all", [])])
def test_foolsgold_compares_the_output_layer(features, excluded):
    layout = Layout(torch.nn.Sequential(torch.nn.Linear(3, 1, False), torch.nn.Linear(1, 2, False)))
    rows = torch.cat([9 * torch.eye(3), torch.tensor([[1.0, 0], [1, 0], [0, 1]])], dim=1)
    context = Context(1, 0, History(), Keys(0), layout=layout)
    assert (
        create("foolsgold", features=features).step(Updates.of(rows), context).excluded == excluded
    )


def test_flame_clusters_models_rather_than_deltas():
    # Deltas 0 to 2 are parallel. Added to the start, 1 to 3 are.
    rows = torch.tensor([[0.0, 50], [0, 1], [0, 1], [10, 2], [-3, -9]])
    for start, excluded in ((None, [3, 4]), (torch.tensor([10.0, 0]), [0, 4])):
        context = Context(1, 0, History(), Keys(0), weights=start)
        assert create("flame").step(Updates.of(rows), context).excluded == excluded


@pytest.mark.parametrize(
    ("answer", "found"),
    [
        (torch.zeros(3, dtype=torch.float64), r"\[3\] \(torch.float64"),
        (torch.zeros(1, 3), r"\[1, 3\]"),
        (torch.zeros(3).numpy(), "ndarray"),
    ],
)
def test_a_wrong_answer_is_described(answer, found):
    class Careless(aggregators.Aggregator):
        def aggregate(self, updates, context):
            return answer

    with pytest.raises(ValueError, match=f"Careless must return .*float32.*, not .*{found}"):
        aggregators.Defence(Careless())(torch.ones(4, 3))
