from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import byzlab
from attacks.planner.dynamics import Calibration, Dynamics
from attacks.planner.evolution import Effort, Evolution
from attacks.planner.mixtures import Gene, Mixtures
from attacks.planner.plan import improved
from attacks.support.vectors import unit
from byzlab.core.layout import Layout
from byzlab.core.randomness import Keys

SMALL = ["attack=planner", "model=logreg", "num_clients=8", "num_byzantine=2", "rounds=4"]
SMALL += ["attack.rehearsals=8", "attack.samples=30"]
LEVELS = "own_data", "colluders", "all_updates", "defence"


class Quadratic:
    """A loss whose Hessian is constant, so that finite differences are exact."""

    def __init__(self):
        root = torch.randn(6, 6, dtype=torch.float64)
        self.hessian, self.aim = root @ root.T / 6, torch.randn(6, dtype=torch.float64)

    def gradient(self, weights):
        return weights @ self.hessian

    def harm_gradient(self, weights):
        return self.aim


@pytest.mark.parametrize(
    "dynamics",
    [
        Dynamics(0.2, 0.1, 0.0, 0.0),
        Dynamics(0.2, 0.1, 1.0, 0.3),
        Dynamics(0.1, 0.1, 0.0, 0.0, momentum=0.8, echo=-0.05, carried=0.02),
    ],
)
def test_the_adjoint_is_the_gradient_of_the_unrolled_rounds(dynamics):
    surrogate, start = Quadratic(), torch.randn(6, dtype=torch.float64)
    pushes = unit(torch.randn(5, 6, dtype=torch.float64)).requires_grad_()
    rate, reach, power, floor, momentum, echo, carried, _ = dynamics
    weights = start
    for push in pushes:
        g = surrogate.hessian @ weights
        step = carried - rate * g / (g @ g + floor**2) ** (power / 2) + reach * push
        weights, carried = weights + step, momentum * step + echo * push
    (slope,) = torch.autograd.grad(surrogate.aim @ weights, pushes)
    expected = unit(pushes.detach() + 0.35 * unit(slope))
    assert_close(improved(pushes.detach(), start, surrogate, dynamics), expected)


@pytest.mark.parametrize(("momentum", "echo"), [(0.0, 0.0), (0.7, 0.0), (0.7, -0.07)])
def test_calibration_recovers_the_dynamics(momentum, echo):
    calibration, weights = Calibration({}), torch.zeros(4000)
    step = push = torch.zeros(4000)
    for _ in range(8):
        gradient, last = torch.randn(4000) / 100, push
        calibration.expect(weights, gradient, push := unit(torch.randn(4000)))
        step = momentum * step - 0.3 * gradient + 0.1 * push + echo * last
        calibration.observe(weights := weights + step)
    found = calibration.fit(gradient, step, 0.0)
    assert (found.rate, found.momentum) == pytest.approx(
        (0.3 if momentum else 0.8 * 0.3, momentum), abs=0.01
    )
    assert (found.reach, found.echo) == pytest.approx((0.55 * 0.1, 0.55 * echo), abs=0.002)


@pytest.mark.parametrize(("rule", "expected"), [("mean", 0), ("median", 0), ("fednga", 1)])
@pytest.mark.parametrize("server", ["fedavg", "fedavgm"])
def test_it_learns_whether_the_rule_fixes_its_steps_length(rule, expected, server):
    simulation = byzlab.build([*SMALL, f"aggregator={rule}", f"server={server}"])
    assert simulation.step()["attack"]["normalisation"] == pytest.approx(expected, abs=1e-3)


class Unmixed:
    by_tensor, by_honest, turn = slice(12, 14), slice(14, 20), slice(20, 20)

    def __call__(self, genes):
        return genes


def evolve(scores, count, effort):
    rng = np.random.default_rng(0)
    return Evolution(scores, count, Unmixed(), np.zeros(3), rng, effort).run(None)


def test_evolution_turns_the_last_winner_just_far_enough_from_the_last_step():
    """The push is the last step, (1, 0), and the rule drops a row whose cosine with it is over 0.6.

    The honest mean is (0, 1) and the spread 1, so the start's row is (1, 1). A turn of -0.2 takes
    0.2√2 from its first value, which leaves a cosine of 0.58.
    """
    honest, heading = torch.tensor([[1.0, 1], [-1, 1]]), torch.tensor([1.0, 0])
    moments, claims = (honest.mean(dim=0), honest.std(dim=0)), (np.ones(2), None)
    view = SimpleNamespace(
        honest=honest, honest_moments=lambda: moments, honest_claims=claims, ids=[2], keys=Keys(0)
    )
    space = Mixtures(view, Layout.of_shapes({"w": torch.Size([2])}), heading, heading, {}, heading)
    start = np.zeros((1, space.turn.stop))
    start[:, [Gene.MEAN, Gene.PUSH]] = 1

    def scores(forgery):
        [row] = forgery.rows
        return [float(row[0] * (row[0] / row.norm() < 0.6))]

    best = Evolution(scores, 1, space, np.zeros(3), np.random.default_rng(0), Effort(5)).run(start)
    assert_close(space(best).rows, torch.tensor([[1 - 0.2 * 2**0.5, 1]]))


def test_evolution_stops_once_its_patience_is_spent():
    """It starts with 40 fresh candidates, and no later one gains enough."""
    calls = []

    def creeping(genes):
        calls.append(genes)
        return [1e-5 * len(calls)]

    evolve(creeping, 2, Effort(100, least_gain=0.01, patience=7))
    assert len(calls) == 40 + 7


def test_evolution_keeps_to_its_budget_and_climbs_to_the_edge_of_rejection():
    calls = []

    def score(genes):
        calls.append(genes)
        pushes = genes[:, Gene.PUSH]
        return [pushes[pushes <= 1.7].sum()]

    best = evolve(score, 2, Effort(300))
    assert len(calls) == 300 and score(best)[0] > 0.95 * 2 * 1.7


def test_evolution_maximises_the_mean_over_draws_and_spares_those_behind():
    """The mean of -(x - c)² peaks at the mean of the c, 2, where the first draw's is at 1."""
    centres, draws = [1, 2, 3] * 4, []

    def scores(genes):
        draws.append(0)
        for centre in centres:
            draws[-1] += 1
            yield -((genes[:, Gene.PUSH] - centre) ** 2).sum()

    best = evolve(scores, 1, Effort(600))
    assert best[0, Gene.PUSH] == pytest.approx(2, abs=0.25)
    assert (min(draws), draws[0]) == (3, 12) and np.mean(draws) < 6


def test_a_likened_update_has_the_median_honest_values_in_each_tensor(monkeypatch):
    seen, build = [], Mixtures.__init__

    def recording(self, view, layout, *more):
        build(self, view, layout, *more)
        genes = np.zeros((2, self.by_honest.stop))
        genes[:, [Gene.PUSH, Gene.LIKENESS]] = 1, 2
        seen.append((self(genes).rows, view.honest, layout, more[0]))

    monkeypatch.setattr(Mixtures, "__init__", recording)
    byzlab.build([*SMALL, "aggregator=median"]).step()
    [(rows, honest, layout, push)] = seen
    for row in rows:
        assert row @ push > 0.5 * row.norm()
        for part in layout.slices.values():
            typical = honest[:, part].sort().values.median(dim=0).values
            assert_close(row[part].sort().values, typical)


@pytest.mark.parametrize(("rule", "remembers"), [("history_trust", True), ("multi_krum", False)])
def test_it_finds_out_whether_the_rule_remembers(rule, remembers):
    simulation = byzlab.build([*SMALL, f"aggregator={rule}"])
    simulation.step()
    assert simulation.adversary.groups[0].attack.state["all"]["remembers"] == remembers


@pytest.mark.parametrize("sees", LEVELS)
def test_each_level_resumes_and_reads_only_the_attackers_samples(sees, resumes):
    settings = [*SMALL, f"attack.sees={sees}", "aggregator=trimmed_mean", "per_round=7"]
    resumes(*settings, after=2)

    def first_plan(hides):
        simulation = byzlab.build(settings)
        data, attack = simulation.workload.data, simulation.adversary.groups[0].attack
        assert attack.sees.name == sees.upper()
        gradient, used = type(attack.scene.model).gradient, []
        own = attack.scene.data(*attack.scene.members).inputs.flatten(1)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                type(attack.scene.model),
                "gradient",
                lambda self, w, s: used.append(s.inputs.flatten(1)) or gradient(self, w, s),
            )
            if hides:
                object.__setattr__(attack.scene, "dataset", replace(data.dataset, test=None))
            simulation.step()
        assert used and torch.cdist(torch.cat(used).double(), own.double()).amin(1).max() < 1e-4
        return simulation.server.model.sha256()

    assert first_plan(hides=True) == first_plan(hides=False)


def test_its_plan_never_outgrows_the_horizon():
    simulation = byzlab.build([*SMALL, "aggregator=median", "rounds=7", "attack.horizon=3"])
    memory, lengths = simulation.adversary.groups[0].attack.state, []
    while not simulation.done:
        simulation.step()
        lengths.append(len(memory["all"]["pushes"]))
    assert lengths == [3, 3, 3, 3, 3, 2, 1]


def test_it_cannot_move_the_oracle(play):
    planned = play(*SMALL, "aggregator=oracle")[1]
    idle = play(*SMALL[1:5], "aggregator=oracle", "attack=ipm")[1]
    assert planned["model_sha256"] == idle["model_sha256"]


class Brittle(byzlab.Aggregator):
    def aggregate(self, updates, context):
        norms = updates.deltas.norm(dim=1)
        assert norms.max() < 2 * norms.median()
        return updates.deltas.mean(dim=0)


@pytest.mark.parametrize("clients", [9, 10])
def test_the_median_form_sends_the_nearest_values_that_move_the_median_all_the_way(clients):
    given = f"num_clients={clients}", "num_byzantine=3", "model=logreg", "rounds=2"
    simulation = byzlab.build([*given, "attack=planner_median", "aggregator=median"])
    report, attack = simulation.server.run_round(), simulation.adversary.groups[0].attack
    is_attacker = np.isin(report.updates.ids, simulation.adversary.byzantine)
    honest, sent = (report.updates.deltas.numpy()[which] for which in (~is_attacker, is_attacker))
    side = np.where(attack.state["all"]["pushes"][0] > 0, 1, -1)

    def median(rows):
        return np.median(np.concatenate([honest, rows]), axis=0)

    np.testing.assert_allclose(median(sent), median(sent + side), atol=1e-7)
    assert (side * (median(sent) - median(sent - 1e-4 * side)) > 0).mean() > 0.9


def test_a_crash_in_a_rehearsal_is_logged(play):
    rows, _ = play(*SMALL, "~aggregator.weighting", f"aggregator._target_={__name__}.Brittle")
    assert rows[0]["attack"]["defence_error"].startswith("AssertionError")


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["clipped_clustering", "fltrust pre=nnm"])
def test_planning_harms_a_rule_that_withstands_one_round_of_foresight(rule, play):
    given = f"aggregator={rule} partition=dirichlet partition.alpha=0.5 num_byzantine=4".split()
    runs = [
        [(f"attack.horizon={horizon}", f"seed={seed}") for seed in (0, 1)] for horizon in (1, 30)
    ]
    greedy, planned = (
        np.mean([play(*given, "attack=planner", *run)[1]["accuracy"] for run in by_seed])
        for by_seed in runs
    )
    assert planned < greedy - 0.15


@pytest.mark.slow
def test_it_ruins_a_rule_that_filters_each_tensor_by_its_statistics(play):
    given = ["aggregator=lasa", "partition=dirichlet", "partition.alpha=0.5", "num_byzantine=4"]
    assert play(*given, "attack=planner")[1]["accuracy"] < 0.45  # half of its clean accuracy


@pytest.mark.slow
def test_it_plants_a_backdoor_that_a_rule_otherwise_stops(play):
    given = ["aggregator=lfr", "partition=dirichlet", "partition.alpha=0.5", "num_byzantine=4"]
    plain, planned = (play(*given, f"attack={a}")[1] for a in ("backdoor", "planner_backdoor"))
    assert planned["attack_success"] > plain["attack_success"] + 0.4
    assert planned["accuracy"] > 0.85
