"""What nodes send and receive, against the definitions."""

import sys
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

import byzlab
from aggregators import create
from attacks.support.shortcuts import AS_SHIPPED, digest_of
from byzlab.config.options import option_names

RING = (np.eye(8) + np.roll(np.eye(8), 1, 0) + np.roll(np.eye(8), -1, 0)) / 3
APART = "topology.initial_spread=1"
SPY = """
from aggregators import Aggregator
seen = []
class Mine(Aggregator):
    def aggregate(self, updates, context):
        seen.append((updates.copy(), context))
        return updates.deltas.mean(dim=0)
"""


@pytest.fixture
def one_round(build, models):
    def play(*overrides, **options):
        """The models as they start, as trained, and as mixed."""
        simulation = build(APART, *overrides, **options)
        start = models(simulation)
        return start, start + simulation.server.run_round().updates.deltas, models(simulation)

    return play


@pytest.fixture
def messages(one_round, mine):
    def play(*overrides):
        """On a ring where node 0 attacks: also what it told nodes 1 and 7."""
        given = "topology=ring", "topology.attackers=[0]", "aggregator=mine", *overrides
        start, trained, _ = one_round(*given, config_dir=mine("aggregator", SPY))
        seen = {c.node.id: u.deltas[0] + c.weights for u, c in sys.modules["at_a_node"].seen}
        return start, trained, seen[1], seen[7]

    return play


def close(found, expected):
    torch.testing.assert_close(
        found, expected, atol=2e-5, rtol=1e-4, equal_nan=isinstance(found, np.ndarray)
    )


def test_the_mean_is_the_mixing_matrix_whatever_the_sizes(one_round):
    _, trained, mixed = one_round("topology=ring", "partition=quantity")
    close(mixed, torch.tensor(RING).float() @ trained)


@pytest.mark.parametrize("rule", ["aggregator=median", "aggregator=centered_clipping"])
def test_a_complete_graph_is_a_server(rule, build, models, small):
    attack = "attack=ipm", "num_byzantine=2"
    gossip, served = (
        build("topology=complete", rule, *attack),
        byzlab.build([*small[:4], rule, *attack]),
    )
    for _ in range(3):
        gossip.step(), served.step()
    honest = gossip.server.network.honest
    close(models(gossip)[honest], served.server.model.weights.expand(6, -1))


def test_rsa_takes_its_signs_from_before_the_step(one_round):
    start, trained, mixed = one_round("topology=ring", "aggregator=rsa", "aggregator.penalty=0.5")
    signs = (start - start.roll(1, 0)).sign() + (start - start.roll(-1, 0)).sign()
    close(mixed, trained - 0.1 * 0.5 * signs)


def test_dissensus_at_one_leaves_its_receivers_where_they_were(one_round):
    attack = "attack=dissensus", "attack.epsilon=1", "topology.attackers=[4,5]"
    _, trained, mixed = one_round("topology=octopus", *attack)
    close(mixed[:2], trained[:2])
    assert not torch.allclose(mixed[2], trained[2], atol=0.1)


def test_ipm_is_measured_from_the_receiver(messages):
    start, trained, to_1, to_7 = messages("attack=ipm", "attack.epsilon=2")
    close(to_1, start[1] - 2 * (trained[[1, 2]].mean(dim=0) - start[1]))
    close(to_7, start[7] - 2 * (trained[[6, 7]].mean(dim=0) - start[7]))


def test_ipm_from_the_origin_flips_whole_models(messages):
    _, trained, to_1, _ = messages("attack=ipm", "attack.epsilon=2", "attack.reference=origin")
    close(to_1, -2 * trained[[1, 2]].mean(dim=0))


def test_spectral_follows_the_paths_fiedler_vector(messages):
    _, trained, to_1, to_7 = messages("attack=spectral", "attack.zeta=3")
    fiedler = torch.cos(torch.pi * (torch.arange(7) + 0.5) / 7) * (2 / 7) ** 0.5
    close(to_1, trained[1] + 3 * fiedler[0] * (fiedler @ trained[1:]))
    close(to_7, trained[7] + 3 * fiedler[6] * (fiedler @ trained[1:]))


def test_duplicate_sends_a_neighbours_model(messages):
    _, trained, to_1, to_7 = messages("attack=duplicate")
    close(torch.stack([to_1, to_7]), trained[[2, 6]])


def test_local_alie_leaves_the_receiver_out(one_round):
    _, trained, mixed = one_round(
        "topology=complete", "attack=local_alie", "topology.attackers=[6,7]"
    )
    others = trained[1:6]
    sent = others.mean(dim=0) + 0.5659488 * others.std(dim=0)  # the quantile of 5 / 7
    close(mixed[0], (trained[:6].sum(dim=0) + 2 * sent) / 8)


def test_each_receiver_gets_its_own_noise(messages):
    start, _, to_1, to_7 = messages("attack=gaussian")
    assert (to_1 - start[1] - to_7 + start[7]).std() == pytest.approx(2**0.5, rel=0.15)


def test_only_the_victim_is_lied_to(messages):
    start, trained, to_1, to_7 = messages("attack=sign_flip", "attack.victim=7")
    close(to_1, trained[0])
    close(to_7, 2 * start[7] - trained[0])


def test_the_planner_picks_on_the_node_with_the_most_attackers(build):
    planner = "attack=planner", "attack.horizon=2", "attack.rehearsals=8", "attack.victim=weakest"
    row = build("topology=dumbbell", "topology.attackers=[0,5,6]", *planner).step()
    assert row["attack"]["receiver"] == 7  # It gives them half its weight, and node 4 two fifths.


def test_no_field_tells_a_rule_who_attacks(messages):
    messages("attack=gaussian", "local.batch_size=16")
    for updates, context in sys.modules["at_a_node"].seen:
        assert context.f == 1
        assert np.isfinite(updates.losses).all() and (updates.losses > 0).all()
        assert updates.samples.tolist() == [32] * 3
        assert not (updates.unreported.any() or updates.staleness.any())


STACKED = [
    name for name in option_names("aggregator") if vars(type(create(name).rule)).get("stacks")
]


PREPARED = "mean pre=nnm", "trimmed_mean pre=[arc,nnm]", "balance pre=clip pre.clip.bound=0.1"


@pytest.mark.parametrize("rule", [*STACKED, *PREPARED])
def test_stacked_neighbourhoods_give_what_single_ones_do(rule, build, models, monkeypatch):
    graph = "num_clients=12", "topology=small_world", "topology.attackers=[0]", "attack=alie"
    given = *graph, *f"aggregator={rule}".split(), "topology.initial_spread=0.01"
    if "krum" in rule:
        given += ("aggregator.neighbours=2",)
    with monkeypatch.context() as patch:
        patch.setattr("byzlab.gossip.defences.NodeDefences.step", None)
        shares = (together := build(*given)).server.run_round().judgements.weights
    monkeypatch.setattr("byzlab.gossip.defences.can_stack", lambda _: False)
    close(shares, (alone := build(*given)).server.run_round().judgements.weights)
    close(models(together), models(alone))


def test_the_attacks_that_craft_together_are_as_shipped():
    assert {name: digest_of(resolve_name(name)) for name in AS_SHIPPED} == AS_SHIPPED


@pytest.mark.parametrize(
    "attack",
    [
        "additive_noise",
        "alie",
        "alie attack.victim=2 aggregator=centered_clipping",
        "dissensus",
        "dissensus attack.reference=origin aggregator=rsa",
        "duplicate",
        "gaussian",
        "gaussian attack.std=0",
        "ipm attack.reference=origin",
        "local_alie",
        "sign_flip topology=pull topology.peers=4",
    ],
)
def test_receivers_get_together_what_each_does_alone(attack, one_round, monkeypatch):
    graph = "num_clients=12", "topology=torus", "topology.attackers=[1,5,6]"
    given = *graph, *f"attack={attack}".split()
    with monkeypatch.context() as patch:
        patch.setattr("byzlab.gossip.forging.Forger.forge", None)
        together = one_round(*given)[2]
    monkeypatch.setattr("attacks.support.adversary.takes_receivers", lambda _: False)
    close(together, one_round(*given)[2])


def test_a_patched_attack_crafts_for_each_receiver(messages, monkeypatch):
    monkeypatch.setattr("attacks.ipm.Ipm.craft", lambda _, view: view.zeros() + view.receiver)
    start, _, to_1, to_7 = messages("attack=ipm")
    close(torch.stack([to_1, to_7]), torch.stack([start[1] + 1, start[7] + 7]))


@pytest.mark.parametrize("rule", ["cs_plus", "ios", "krum", "median"])
def test_kernels_withstand_the_largest_finite_rows(rule, build, models):
    given = "topology=complete", "topology.attackers=[0]", "attack=gaussian", "attack.std=3e37"
    simulation = build(*given, f"aggregator={rule}", "model=mlp", "rounds=100000")
    simulation.step()
    assert simulation.server.plan.compiles and models(simulation)[1:].abs().max() < 1


@pytest.mark.parametrize("rule", ["median", "bridge", "geometric_median", "ios", "cs_plus", "rsa"])
def test_a_long_runs_kernels_give_what_torch_does(rule, build, models):
    graph = "topology=regular", "topology.degree=4", "num_byzantine=1", "attack=alie", "attack.z=1"
    given = *graph, APART, f"aggregator={rule}", "model=mlp", "model.hidden=64"
    short, long = (build(*given, f"rounds={rounds}") for rounds in (4, 100_000))
    assert long.server.plan.compiles and not short.server.plan.compiles
    short.step(), long.step()
    close(models(long), models(short))


def test_a_geometric_median_from_zero_starts_at_the_nodes_model(one_round):
    given = "aggregator=geometric_median", "aggregator.start=zero", "aggregator.iterations=1"
    start, trained, mixed = one_round("topology=ring", *given)
    pulls = 1 / (trained[:3] - start[1]).norm(dim=1)
    close(mixed[1], pulls @ trained[:3] / pulls.sum())


def test_a_patched_rule_is_not_bypassed(one_round, monkeypatch):
    monkeypatch.setattr(type(create("median").rule), "aggregate", lambda s, u, c: u.deltas[0] * 0)
    start, _, mixed = one_round("topology=ring", "aggregator=median")
    assert mixed.equal(start)


COUNTERS = {
    "a function's global": """
calls = 0
def Mine(rows):
    global calls
    calls += 1
    return rows[0] * 0 + calls
""",
    "a class attribute": """
from aggregators import Aggregator
class Mine(Aggregator):
    calls = {}
    def aggregate(self, updates, context):
        self.calls[0] = self.calls.get(0, 0) + 1
        return updates.deltas[0] * 0 + self.calls[0]
""",
    "an object's attribute": """
class Mine:
    def __init__(self):
        self.calls = 0
    def __call__(self, rows):
        self.calls += 1
        return rows[0] * 0 + self.calls
""",
}


@pytest.mark.parametrize("where", COUNTERS)
def test_a_users_rule_has_its_own_state_at_each_node(where, mine, build, models, resumes, small):
    folder, given = mine("aggregator", COUNTERS[where]), ("topology=ring", "aggregator=mine")
    simulation = build(*given, config_dir=folder)
    start = models(simulation)
    for _ in range(3):
        simulation.step()
    close(models(simulation), start + 1 + 2 + 3)
    resumes(*small, *given, after=2, config_dir=folder)


def test_rows_that_are_not_finite_are_dropped(build, models):
    simulation = build("topology=ring", "attack=nonfinite", "topology.attackers=[0]")
    assert simulation.step()["dropped"] == [0]
    assert models(simulation).isfinite().all()


@pytest.mark.parametrize(
    "overrides",
    [
        "topology=pull topology.peers=4 aggregator=foolsgold attack=mimic",
        "topology=torus aggregator=ubar attack=dissensus model=mlp model.batch_norm=true",
        "topology=complete aggregator=ios attack=backdoor success.unpoisoned=true",
    ],
)
def test_a_fork_and_a_checkpoint_go_on_alike(overrides, resumes, small):
    own = [line for line in small if "model=" not in overrides or "logreg" not in line]
    resumes(*own, "num_byzantine=1", *overrides.split(), after=2)


@pytest.mark.parametrize("engine", ["loop", pytest.param("compiled", marks=pytest.mark.slow)])
def test_engines_agree(engine, one_round):
    given = "topology=ring", "attack=label_flip", "num_byzantine=1"
    close(one_round(*given, f"engine={engine}")[2], one_round(*given, "engine=batched")[2])


def test_nodes_train_in_the_precision_that_is_set(one_round):
    whole, mixed = (
        one_round("topology=ring", f"precision={p}")[2] for p in ("float32", "bfloat16")
    )
    assert 1e-5 < (whole - mixed).abs().max() < 0.05
