from dataclasses import replace

import pytest
import torch

import byzlab
from attacks import Sees


def attacked(*overrides, config_dir=None):
    simulation = byzlab.build(["num_byzantine=3", *overrides], config_dir)
    return simulation, simulation.adversary.groups[0].attack


def test_success_is_that_of_the_trigger_as_it_now_stands(mine):
    simulation, attack = attacked("attack=learnt_trigger", config_dir=mine)
    test = simulation.workload.data.dataset.test

    def rate(patch):
        images = test.inputs[test.labels != 0].clone()
        images[..., :3, :3] = patch
        return (simulation.model()(images).argmax(dim=1) == 0).double().mean().item()

    for _ in range(25):
        row = simulation.step()
    assert row["attack_success"] == pytest.approx(rate(attack.state["patch"]))
    assert row["attack_success"] > rate(0.0) + 0.1


@pytest.mark.parametrize("sees", [Sees.OWN_DATA, Sees.COLLUDERS])
def test_an_attack_reads_the_data_that_it_may(sees):
    simulation, attack = attacked("attack=sign_flip")
    views, start, data = [], simulation.server.model.weights, simulation.workload.data
    attack.sees, attack.craft = sees, views.append
    simulation.step()
    members = simulation.adversary.byzantine
    for view, owners in zip(views, [members] if sees else [[c] for c in members], strict=True):
        samples = [sample for owner in owners for sample in data.shards[owner]]
        assert torch.equal(view.data.inputs, data.dataset.train.inputs[samples])
        assert torch.equal(view.weights, start)
    with pytest.raises(byzlab.InputError, match="its members only"):
        attack.scene.data(min(set(range(20)).difference(members)))


def test_a_late_attacker_still_sees_the_rounds_own_model():
    simulation, attack = attacked("attack=sign_flip", "schedule=asynchronous")
    seen, models, staleness = [], [], []
    attack.observe_model = lambda _, weights: seen.append(weights)
    for _ in range(5):
        models.append(simulation.server.model.weights)
        staleness.append(simulation.server.run_round().updates.staleness[0])
    assert any(staleness)
    assert torch.equal(torch.stack(seen), torch.stack(models))


@pytest.mark.parametrize("engine", ["compiled", "batched", "loop"])
def test_an_extra_loss_and_a_projection_by_hand(engine):
    def deltas(steps, **changes):
        simulation, attack = attacked(
            "attack=inflate_size", f"engine={engine}", f"local.steps={steps}"
        )
        attack.alter_task = lambda task: replace(task, **changes)
        return simulation.server.run_round().updates.deltas[simulation.adversary.byzantine]

    # The gradient of 32 x sum(w) is 32 everywhere, and the rate is 0.1.
    pushed = deltas(1, extra_loss=lambda weights, batch: len(batch[1]) * weights.sum())
    torch.testing.assert_close(pushed, deltas(1) - 3.2)
    start = byzlab.build().server.model.weights
    # Halving after each of two steps that don't move leaves a quarter.
    halved = deltas(2, projection=lambda w: w / 2, gradient_mask=torch.zeros_like(start))
    torch.testing.assert_close(halved, (-0.75 * start).expand(3, -1))
    with pytest.raises(byzlab.InputError, match="a projection must return a tensor of shape"):
        deltas(1, projection=lambda w: w[:3])
