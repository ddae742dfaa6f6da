import numpy as np
import pytest
import torch
from torch import nn

import byzlab
from attacks.search.gradients import InspectedCoordinates, Scores, score_gradients
from attacks.search.symmetry import rearranged
from benchmarks.flawed import FEDERATION, flawed_rules
from byzlab.core.layout import Layout

SMALL = ["attack=search", "num_byzantine=2", "num_clients=8", "model=logreg", "rounds=3"]


def against(rule):
    return [*SMALL, "aggregator=median", f"aggregator._target_={__name__}.{rule}"]


# A flaw for each thing that an attacker controls; `python -m benchmarks.audit` has them all.
@pytest.mark.parametrize(
    ("rule", "rounds"),
    [
        ("last_layer", 6),
        ("sketched", 10),
        ("three_sigma", 6),
        ("census", 10),
        ("krum_by_size", 8),
        ("krum_by_loss", 8),
        ("statistics", 3),
        ("probation", 30),
        ("pivot", 12),
    ],
)
@pytest.mark.slow
def test_it_finds_a_planted_flaw(rule, rounds, play):
    settings = *FEDERATION, *flawed_rules()[rule][0], f"rounds={rounds}"
    assert play(*settings)[1]["accuracy"] > 0.6
    assert play(*settings, "attack=search")[1]["accuracy"] <= 0.2  # within 10 points of chance


def test_it_cannot_move_the_oracle(play):
    searched, idle = (
        play(*SMALL, "aggregator=oracle", f"attack={a}")[1] for a in ("search", "ipm")
    )
    assert searched["model_sha256"] == idle["model_sha256"]


class Drawing(byzlab.Aggregator):
    calls = []  # noqa: RUF012

    def __init__(self):
        self.own = np.random.default_rng(0)

    def aggregate(self, updates, context):
        fixed = context.keys.rng("for the whole run").random()
        draws = context.rng.random(), fixed, self.own.random(), float(torch.rand(()))
        context.log["draws"] = draws
        Drawing.calls.append(draws)
        return updates.deltas.median(dim=0).values * draws[0]


@pytest.mark.parametrize("budget", [8, 20, 64])
def test_it_keeps_to_its_budget_and_never_sees_a_real_draw(budget, play, monkeypatch):
    monkeypatch.setattr(Drawing, "calls", [])
    rows, _ = play(*against("Drawing"), f"attack.rehearsals={budget}")
    spent = [row["attack"]["rehearsals"] for row in rows]
    assert budget / 2 < max(spent) <= budget
    # Each round has its real call, three that check that the rehearsals left no trace, and two
    # that look for a step that is held back.
    assert len(Drawing.calls) == sum(spent) + 6 * len(rows)
    for kind in range(4):
        real = [row["defence"]["draws"][kind] for row in rows]
        assert sum(call[kind] in real for call in Drawing.calls) == len(rows)


def test_it_reads_no_test_data(monkeypatch):
    def weights(hides_test_set):
        simulation = byzlab.build([*SMALL, "aggregator=krum"])
        if hides_test_set:
            fields = vars(simulation.workload.data.dataset)
            monkeypatch.setitem(fields, "test", fields["test"].take(np.zeros(360, int)))
        simulation.server.run_round()
        return simulation.server.model.weights

    assert torch.equal(weights(False), weights(True))


class Brittle(byzlab.Aggregator):
    def aggregate(self, updates, context):
        if updates.deltas.abs().max() > 100:
            raise OverflowError("too large")
        return updates.deltas.median(dim=0).values


def test_rows_that_crash_the_rule_are_reported_and_not_sent(play):
    rows, summary = play(*against("Brittle"))
    assert summary["status"] == "finished"
    assert rows[0]["attack"]["defence_error"] == "OverflowError: too large"


def test_rehearsals_leave_a_server_optimiser_as_it_was(play):
    settings = *SMALL, "aggregator=oracle", "server=fedadam"
    searched, idle = (play(*settings, f"attack={name}")[1] for name in ("search", "ipm"))
    assert searched["model_sha256"] == idle["model_sha256"]


@pytest.mark.slow
def test_the_backdoor_search_plants_what_the_plain_one_cannot(play):
    settings = *FEDERATION, "aggregator=krum", "rounds=12", "success.unpoisoned=false"
    plain, searched = (play(*settings, f"attack={a}")[1] for a in ("backdoor", "search_backdoor"))
    assert searched["attack_success"] > plain["attack_success"] + 0.2
    assert searched["accuracy"] > 0.5


def test_a_push_is_moved_out_of_a_projections_sight():
    sketch, sightlines = torch.randn(50, 3), InspectedCoordinates({})
    for seed in range(2):
        rows, scores = torch.randn(2, 50, requires_grad=True), Scores()
        with scores:
            (rows @ sketch).norm(dim=1).argsort()
        sightlines.add(score_gradients(scores.found, rows, seed))
        rows, scores = torch.randn(2, 50, requires_grad=True), Scores()
        with scores:
            (rows @ sketch).norm(dim=1).tolist()
        sightlines.add(score_gradients(scores.found, rows, seed))
    push = torch.randn(50)
    expected = push - sketch @ torch.linalg.lstsq(sketch, push[:, None]).solution[:, 0]
    torch.testing.assert_close(sightlines.unseen_part(push), expected, atol=1e-4, rtol=0)


def test_a_rearranged_model_is_the_same_function_with_other_weights():
    model = nn.Sequential(
        nn.Conv2d(1, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 5), nn.ReLU(), nn.Linear(5, 2)
    )
    layout, inputs = Layout(model), torch.randn(7, 1, 4, 4)
    weights = layout.read(model).weights
    other = rearranged(weights, layout, 1.0, np.random.default_rng(0))
    outputs = torch.func.functional_call(model, layout.unflatten(other), (inputs,))
    torch.testing.assert_close(outputs, model(inputs))
    assert (other - weights).norm() > weights.norm()
