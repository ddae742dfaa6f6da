"""A run's state is a value. The `resumes` fixture forks every shipped part as well."""

import inspect

import pytest

import byzlab
from byzlab.network.host import Host

SMALL = ["model=logreg", "num_clients=8", "rounds=4"]
STATEFUL = ["aggregator=centered_clipping", "server=fedadam", "algorithm=scaffold", "per_round=6"]
CALLS = [0]


class CountingInAGlobal(byzlab.Aggregator):
    def aggregate(self, updates, context):
        CALLS[0] = 1 if context.round == 1 else CALLS[0] + 1
        return updates.deltas.mean(dim=0) / CALLS[0]


def finish(simulation):
    while not simulation.done:
        simulation.step()
    return simulation.server.model.sha256()


@pytest.mark.parametrize(
    "settings",
    [STATEFUL, ["~aggregator.weighting", f"aggregator._target_={__name__}.CountingInAGlobal"]],
)
def test_forks_that_take_turns_end_as_an_unforked_run(settings):
    expected = finish(byzlab.build([*SMALL, *settings]))
    original = byzlab.build([*SMALL, *settings])
    original.step()
    child = original.fork()
    original.step(), child.step()
    copies = [original, child, child.fork()]
    for _ in range(2):
        for copy in copies:
            copy.step()
    assert [copy.server.model.sha256() for copy in copies] == [expected] * 3


def test_one_snapshot_rolls_back_twice():
    simulation = byzlab.build([*SMALL, *STATEFUL])
    simulation.step()
    state, expected = simulation.state_dict(), finish(simulation)
    for _ in range(2):
        simulation.load_state_dict(state)
        assert simulation.server.round == 2 and finish(simulation) == expected


def test_a_change_to_a_fork_leaves_the_original():
    original = byzlab.build(SMALL)
    original.fork().server.model.weights.zero_()
    assert finish(original) == finish(byzlab.build(SMALL))


def test_a_replaced_shard_is_part_of_the_state():
    simulation = byzlab.build(SMALL)
    shards, before = simulation.workload.data.shards, simulation.state_dict()
    size, shards[0] = len(shards[0]), shards[0][:5]
    assert simulation.fork().server.run_round().updates.sizes[0] == 5
    simulation.load_state_dict(before)
    assert simulation.server.run_round().updates.sizes[0] == size


def test_no_fork_within_a_round_or_across_processes():
    simulation = byzlab.build(SMALL)
    simulation.server.select_clients()
    for copy in (simulation.fork, simulation.state_dict):
        with pytest.raises(byzlab.InputError, match="between rounds"):
            copy()
    with pytest.raises(byzlab.InputError, match="other processes"):
        byzlab.build([*SMALL, "transport=grpc"]).fork()


def test_a_rehearsal_that_asks_validators_does_not_enter_a_host_twice(monkeypatch):
    handle, depths = Host.handle, []

    def counting(self, message):
        frame, depth = inspect.currentframe(), 0
        while frame:
            frame, depth = frame.f_back, depth + (frame.f_code is counting.__code__)
        depths.append(depth)
        return handle(self, message)

    monkeypatch.setattr(Host, "handle", counting)
    attack = ["attack=search", "attack.rehearsals=8", "num_byzantine=2"]
    row = byzlab.build([*SMALL, "aggregator=flshield", *attack]).step()
    assert len(depths) > row["attack"]["rehearsals"] > 0 and set(depths) == {1}
