import pytest
import torch

import aggregators
import byzlab
from attacks.adaptive import AdaptiveAlie, AdaptiveIpm
from byzlab.protocol.understudy import Understudy


class Restless(aggregators.Aggregator):
    """A user's rule that has state, draws at random and reads the ledger."""

    histories = ("short", "long")

    def aggregate(self, updates, context):
        self.state["calls"] = self.state.get("calls", 0) + 1
        ids = updates.ids.tolist()
        past = context.history.long(ids) + context.history.short(ids)
        return past.median(dim=0).values * context.rng.random() / self.state["calls"]


def rehearsal(name, **options):
    return lambda updates: aggregators.create(name, f=3, **options)(updates.deltas)


def test_against_a_mean_the_scale_is_the_limit(craft):
    honest = torch.randn(8, 5)
    row, log = craft(AdaptiveIpm(limit=50), honest, 3, rehearse=rehearsal("mean"))
    assert log == {"epsilon": 50}
    torch.testing.assert_close(row, -50 * honest.mean(dim=0))


@pytest.mark.parametrize(("rule", "pre"), [("krum", None), ("multi_krum", None), ("median", "nnm")])
@pytest.mark.parametrize("attack", [AdaptiveAlie, AdaptiveIpm])
def test_the_search_comes_close_to_a_fine_grid(craft, attack, rule, pre):
    honest = torch.randn(12, 50) + 0.5
    mean, deviation = honest.mean(dim=0), honest.std(dim=0)
    defence = aggregators.create(rule, f=3, pre=pre)

    def damage(row):
        return (defence(torch.cat([honest, row.expand(3, -1)])) - mean).norm()

    if attack is AdaptiveAlie:
        grid = [mean + z * deviation for z in torch.linspace(-4, 4, 81)]
    else:
        grid = [-epsilon * mean for epsilon in torch.linspace(0, 8, 81)]
    row, _ = craft(attack(), honest, 3, rehearse=rehearsal(rule, pre=pre))
    assert damage(row) >= 0.9 * max(map(damage, grid))


@pytest.mark.parametrize(
    "defence",
    [
        ["aggregator=centered_clipping", "pre=nnm"],
        ["aggregator=median", f"aggregator._target_={__name__}.Restless"],
    ],
)
@pytest.mark.parametrize(("attack", "scale"), [("alie", "z"), ("ipm", "epsilon")])
def test_searching_leaves_no_trace_on_the_defence(defence, attack, scale):
    """A run that is told the scales, and so rehearses nothing, goes the same way bit for bit."""
    shared = [*defence, "num_clients=8", "num_byzantine=2"]
    searching = byzlab.build([*shared, f"attack=adaptive_{attack}"])
    told = byzlab.build([*shared, f"attack={attack}"])
    for _ in range(3):
        setattr(told.adversary.groups[0].attack, scale, searching.step()["attack"][scale])
        told.step()
        assert searching.server.model.sha256() == told.server.model.sha256()


def test_it_rehearses_with_what_the_other_groups_send(monkeypatch):
    groups = {"a": "adaptive_ipm", "z": "sign_flip"}
    simulation = byzlab.build(
        ["scenario=custom"]
        + [f"+attack@scenario.{name}={attack}" for name, attack in groups.items()]
        + ["+scenario.a.ids=[0]", "+scenario.z.ids=[1]"]
    )
    shown = []
    judge = Understudy.judge
    monkeypatch.setattr(
        Understudy, "judge", lambda self, u: shown.append(u.deltas[1].clone()) or judge(self, u)
    )
    sent = simulation.server.run_round().updates.deltas[1]
    assert shown and all(torch.equal(row, sent) for row in shown)
