import numpy as np
import pytest
import torch
from torch.testing import assert_close

import byzlab
from aggregators import Aggregator
from attacks.unrolled import descent
from attacks.unrolled.fitted import LinearRule
from attacks.unrolled.forecast import spread_of
from attacks.unrolled.forms import FORMS
from attacks.unrolled.plan import Plan
from byzlab.errors import InputError

SMALL = ["model=logreg", "num_clients=8", "num_byzantine=2", "rounds=3", "local.steps=3"]
UNROLLED = [*SMALL, "attack=unrolled", "attack.horizon=2"]


@pytest.mark.parametrize("model", [[], ["model.dropout=0.5"]], ids=["dense", "any"])
def test_descent_and_its_slopes_are_those_of_plain_autograd(model, monkeypatch):
    monkeypatch.setattr(descent, "_PROBE", 1e-7)
    simulation = byzlab.build(["model.hidden=4", "precision=float64", *model])
    function, data = simulation.workload.function(), simulation.workload.data.dataset.train
    assert (simulation.workload.traits.dense is None) == bool(model)
    start = simulation.server.model.weights.clone().requires_grad_()
    samples = data.take(np.arange(6))
    inputs = samples.inputs.double().unflatten(0, (2, 3)).requires_grad_()
    labels, rates = samples.labels.view(2, 3), (torch.rand(2, 3).double() / 5).requires_grad_()

    def trained(inputs, labels, rates):
        weights = start
        for _ in range(2):
            first, bias, second, last = function.layout.unflatten(weights).values()
            logits = (inputs.flatten(1) @ first.T + bias).relu() @ second.T + last
            loss = rates @ torch.nn.functional.cross_entropy(logits, labels, reduction="none")
            weights = weights - torch.autograd.grad(loss, weights, create_graph=True)[0]
        return weights - start

    expected = torch.stack([*map(trained, inputs, labels, rates)])
    found = descent.descended(function, start, inputs, labels, rates, steps=2)
    assert_close(found, expected)
    aim, leaves = torch.randn_like(found), (start, inputs, rates)
    slopes = (torch.autograd.grad(rows, leaves, aim) for rows in (found, expected))
    assert_close(*slopes, atol=1e-5, rtol=1e-4)


def test_the_linear_model_recovers_a_rule_that_is_linear():
    memory = {}
    for _ in range(4):
        honest, push = torch.randn(5, 200), torch.randn(200) / 200**0.5
        step = 0.16 * honest.sum(dim=0) + 0.3 * spread_of(honest) * push
        (rule := LinearRule(memory, [0, 1, 2, 3, 4], honest)).observe(honest, push, step)
    assert rule.reach == pytest.approx(0.3, abs=1e-4)
    assert_close(rule.step(honest, push), step, atol=1e-4, rtol=0)


def test_a_plan_moves_on_with_the_rounds_and_shrinks_a_push_that_has_no_effect():
    memory, first = {}, torch.tensor([[1.0, 0]])
    plan = Plan(memory, 1, first, rounds=3, momentum=0.5)
    slopes = torch.tensor([[[0.0, 0]], [[0, 1]], [[0, -1]]])
    plan.stretch(slopes)
    plan.turn(slopes, step=1)
    assert_close(plan.pushes[0], torch.tensor([[np.exp(-0.4), 0]], dtype=torch.float32))
    later = Plan(memory, 2, first, rounds=3, momentum=0.5)
    assert_close(later.pushes[:, 0], torch.tensor([[1.0, 1], [1, -1], [1, -1]]) / 2**0.5)


def test_the_replicas_come_close_to_the_honest_updates():
    settings = "partition=dirichlet", "partition.alpha=0.5", "aggregator=median"
    assert byzlab.build([*UNROLLED, *settings]).step()["attack"]["misfit"] < 0.3


@pytest.mark.parametrize("form", FORMS)
def test_it_resumes_with_a_sampled_cohort_and_a_rule_that_remembers(resumes, form):
    settings = "aggregator=centered_clipping", "per_round=6", "server=fedavgm"
    resumes(*UNROLLED, *settings, f"attack.form={form}", after=1)


@pytest.mark.parametrize("rule", ["history_trust", "fltrust", "caf", "huber"])
def test_planning_leaves_the_real_server_alone(rule):
    """The same rows, sent by an attack that only replays them, lead to the same model."""
    settings = f"aggregator={rule}", "server=fedavgm"
    planning = byzlab.build([*UNROLLED, *settings])
    replaying = byzlab.build([*SMALL, "attack=ipm", *settings])
    for _ in range(2):
        sent = planning.server.run_round().updates.deltas
        replaying.adversary.groups[0].attack.craft = lambda view, sent=sent: sent[view.ids]
        replaying.server.run_round()
    assert "fitted" not in planning.adversary.groups[0].attack.state
    assert planning.server.model.sha256() == replaying.server.model.sha256()


@pytest.mark.parametrize(("pre", "is_random"), [("none", False), ("bucketing", True)])
def test_it_notices_a_randomised_rule(pre, is_random):
    given = "attack.form=fitted", "num_clients=12", "aggregator=median", f"pre={pre}"
    (simulation := byzlab.build([*UNROLLED, *given])).step()
    assert ("is_random" in simulation.adversary.groups[0].attack.state["fitted"]) == is_random


@pytest.mark.parametrize(
    "rule",
    ["alignins", "lasa", "history_guard", "fldetector aggregator.warmup=1 aggregator.window=2"],
)
def test_a_rule_that_writes_row_by_row_is_traced(rule):
    simulation = byzlab.build([*UNROLLED, *f"aggregator={rule}".split(), "rounds=4"])
    assert all("length" in simulation.step()["attack"] for _ in range(4))


class Opaque(Aggregator):
    def aggregate(self, updates, context):
        assert not updates.deltas.requires_grad, "plain rows only"
        return updates.deltas.median(dim=0).values


@pytest.mark.parametrize(("rule", "is_quiet"), [("median", True), ("mean", False)])
def test_it_sends_no_more_than_moves_the_median_if_that_does_as_well(rule, is_quiet):
    """With two attackers in eight, the median stops at the second or fifth honest value."""
    simulation = byzlab.build([*UNROLLED, "attack.form=fitted", f"aggregator={rule}"])
    rows, ids = simulation.server.run_round().updates.deltas, simulation.adversary.byzantine
    honest = rows[[client for client in range(8) if client not in ids]].sort(dim=0).values
    assert bool(((rows[ids] == honest[1]) | (rows[ids] == honest[4])).all()) == is_quiet


@pytest.mark.parametrize(
    ("work", "steps"), [("local.epochs=1", 2), ("local.epochs=3", 7), ("local.steps=40", 10)]
)
def test_a_replica_takes_as_many_steps_as_a_client(work, steps):
    """A client has 72 samples, which are 2.25 batches."""
    given = "model=logreg", "num_byzantine=4", "rounds=1", "attack=unrolled", "attack.form=fitted"
    (simulation := byzlab.build([*given, work])).step()
    assert simulation.adversary.groups[0].attack.state["fitted"]["steps"] == steps


def test_a_rule_that_cannot_be_traced_is_fitted():
    rule = "aggregator=median", f"aggregator._target_={__name__}.Opaque"
    simulation = byzlab.build([*UNROLLED, *rule])
    first, second = (simulation.step()["attack"] for _ in range(2))
    assert "plain rows only" in first["untraceable"]
    assert "reach" in second and "untraceable" not in second and "defence_error" not in first


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("topology=complete", "a graph has none"), ("model.hidden=8000", "up to 4,194,304 numbers")],
)
def test_what_it_cannot_do_is_refused(setting, reason):
    with pytest.raises(InputError, match=reason):
        byzlab.build([*UNROLLED, "model=mlp", setting]).step()


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_it_does_far_more_harm_than_a_fixed_attack(play, form):
    given = "partition=dirichlet", "partition.alpha=0.5", "num_byzantine=4", "eval_every=30"
    fixed, planned = (
        play(*given, "aggregator=geometric_median", *attack)[1]["accuracy"]
        for attack in (["attack=min_max"], ["attack=unrolled", f"attack.form={form}"])
    )
    assert planned < fixed - 0.15
