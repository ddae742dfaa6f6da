"""A rehearsal goes the way of the real round, and leaves no trace on it."""

import functools
import itertools
import threading
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch

import byzlab
from attacks import Attack, Forgery, Sees
from byzlab.errors import CannotCopy

SMALL = "model=logreg", "num_clients=8", "num_byzantine=2", "rounds=3"


def play(*overrides):
    simulation = byzlab.build([*SMALL, *overrides])
    while not simulation.done:
        simulation.step()
    return simulation


def rule(name):
    return "~aggregator.weighting", f"aggregator._target_={__name__}.{name}"


class Rehearsing(Attack):
    """Rehearses wild rows and then `scale` times its own, which it sends."""

    sees = Sees.DEFENCE

    def __init__(self, scale=3.0, rehearses=True, size=None):
        self.scale, self.rehearses, self.size = scale, rehearses, size

    def craft(self, view):
        sizes = None if self.size is None else np.full(len(view.ids), self.size)
        forgery = Forgery(view.own * self.scale, sizes)
        self.foreseen = []
        if self.rehearses:
            view.rehearse(view.own * 1e3)
            for draw in (1, 2):
                with view.sending(forgery) as updates:
                    self.foreseen.append(view.understudy.fork(draw).play(updates).delta)
        return view.send(forgery)


REHEARSING = "attack=sign_flip", f"attack._target_={__name__}.Rehearsing", "attack.scale=3"
CALLS = 0
SEEN = {}


class Counting(byzlab.Aggregator):
    """Its step shrinks with each call, wherever a subclass keeps the count."""

    def aggregate(self, updates, context):
        return updates.deltas.mean(dim=0) / self.count(context.round)


class InClassSet(Counting):
    seen: ClassVar = set()

    def count(self, number):
        if number == 1:
            self.seen.clear()
        self.seen.add(len(self.seen))
        return len(self.seen)


class InClassNumber(Counting):
    def count(self, number):
        type(self).calls = 1 if number == 1 else type(self).calls + 1
        return self.calls


class InGlobalNumber(Counting):
    def count(self, number):
        global CALLS
        CALLS = 1 if number == 1 else CALLS + 1
        return CALLS


def _count_in_a_global(number):
    SEEN["calls"] = 1 if number == 1 else SEEN["calls"] + 1
    return SEEN["calls"]


class InAHelpersGlobal(Counting):
    def count(self, number):
        return _count_in_a_global(number)


@functools.cache
def _ledger():
    return {}


class BehindACache(Counting):
    def count(self, number):
        _ledger()["calls"] = 1 if number == 1 else _ledger()["calls"] + 1
        return _ledger()["calls"]


class InDefault(Counting):
    def count(self, number, calls=[0]):  # noqa: B006
        calls[0] = 1 if number == 1 else calls[0] + 1
        return calls[0]


class InClosure(Counting):
    def __init__(self):
        counter = itertools.count(1)
        self.count = lambda _: next(counter)


class ThroughItsOwnClosure(Counting):
    def __init__(self):
        self.calls = 0

        def count(_):
            self.calls += 1
            return self.calls

        self.count = count


class WithALock(Counting):
    def __init__(self):
        self.lock, self.calls = threading.Lock(), 0

    def count(self, number):
        with self.lock:
            self.calls += 1
        return self.calls


class ByRound(Counting):
    def count(self, number):
        return number


class Scribbling(byzlab.Aggregator):
    def aggregate(self, updates, context):
        step = updates.deltas.mean(dim=0) / context.round
        updates.deltas.zero_()
        updates.sizes[:] = -1
        context.weights.zero_()
        return step


@pytest.mark.parametrize(
    "name",
    [
        *("InClassSet", "InClassNumber", "InGlobalNumber", "InAHelpersGlobal", "InDefault"),
        *("InClosure", "ThroughItsOwnClosure", "WithALock", "Scribbling", "BehindACache"),
    ],
)
def test_rehearsals_do_not_reach_the_rule(name):
    expected = play(*rule("ByRound"), *REHEARSING, "+attack.rehearses=false").server.model
    assert play(*rule(name), *REHEARSING).server.model.sha256() == expected.sha256()


def test_the_never_poisoned_run_does_not_reach_the_rule():
    backdoor = "attack=backdoor", "success.unpoisoned=true"
    models = [play(*rule(name), *backdoor).server.model for name in ("ByRound", "InGlobalNumber")]
    assert models[0].sha256() == models[1].sha256()


@pytest.mark.parametrize("name", ["InGlobalNumber", "Scribbling"])
def test_a_wrappers_trials_do_not_reach_its_base(name):
    def model(base):
        node = f"++aggregator.base={{_target_:{__name__}.{base}}}"
        return play("aggregator=lfr", "~aggregator.base", node).server.model.sha256()

    assert model(name) == model("ByRound")


class Logging(ByRound):
    def __init__(self, path):
        self.file = open(path, "w", buffering=1)  # noqa: PTH123, SIM115

    def count(self, number):
        print(number, file=self.file)
        return number


def test_rehearsals_stay_out_of_a_rules_log_file(tmp_path):
    play(*rule("Logging"), f"+aggregator.path={tmp_path / 'log'}", *REHEARSING)
    assert (tmp_path / "log").read_text().split() == ["1", "2", "3"]


class InAFile(Counting):
    def __init__(self, path):
        self.path = Path(path)

    def count(self, number):
        return 1 + self.path.exists()

    def aggregate(self, updates, context):
        if updates.deltas.abs().max() > 5:
            self.path.touch()
        return super().aggregate(updates, context)


def test_a_rule_that_rehearsals_change_from_outside_is_refused(tmp_path):
    with pytest.raises(CannotCopy, match="changed the real one"):
        play(*rule("InAFile"), f"+aggregator.path={tmp_path / 'alarm'}", *REHEARSING)


class InGenerator(Counting):
    def __init__(self):
        self.numbers = (number for number in itertools.count(1))


def test_a_rule_that_cannot_be_copied_is_refused_by_its_attribute():
    with pytest.raises(CannotCopy, match=r"InGenerator\.numbers can't be copied"):
        byzlab.build([*SMALL, *rule("InGenerator"), "attack=search"])


class ByClaims(byzlab.Aggregator):
    def aggregate(self, updates, context):
        claims = updates.losses * updates.samples * updates.multipliers / (1 + updates.staleness)
        return torch.from_numpy(claims / claims.sum()).float() @ updates.deltas


@pytest.mark.parametrize(
    "settings",
    [
        (*rule("ByClaims"), "attack.loss_factor=50"),
        (*rule("ByClaims"), "attack.loss_factor=50", "server.loss_cap=3"),
        (*rule("ByClaims"), "+attack.size=1000"),
        (*rule("ByClaims"), "selection=data_size", "selection.replace=true", "per_round=8"),
        (*rule("ByClaims"), "schedule=asynchronous", "schedule.count=6"),
        ("collection=secret_shared", "attack.scale=1e12"),
        ("collection=secret_shared", "collection.groups=4", "attack.scale=1e12"),
        ("collection=secret_shared", "collection.fraction_bits=8", "+attack.size=1000"),
    ],
    ids=" ".join,
)
def test_a_rehearsal_foresees_the_real_step(settings):
    simulation = byzlab.build([*SMALL, *REHEARSING, *settings])
    attack, compared = simulation.adversary.groups[0].attack, 0
    for _ in range(3):
        attack.foreseen, before = [], simulation.server.model.weights
        simulation.step()
        for foreseen in attack.foreseen:
            torch.testing.assert_close(before + foreseen, simulation.server.model.weights)
            compared += 1
    assert compared


class InTheBroadcast(byzlab.Aggregator):
    def broadcast(self, weights, context):
        return weights + self.state.pop("step", 0)

    def aggregate(self, updates, context):
        self.state["step"] = updates.deltas.mean(dim=0)
        return torch.zeros_like(self.state["step"])


class TwoRoundsLate(byzlab.Aggregator):
    def aggregate(self, updates, context):
        mean = updates.deltas.mean(dim=0)
        step, *self.state["queue"] = [*self.state.get("queue", [mean * 0] * 2), mean]
        return step


class Foreseeing(Attack):
    sees, trains = Sees.DEFENCE, False

    def craft(self, view):
        self.models = []
        for value in (0.0, 8.0):
            with view.sending(Forgery(view.zeros() + value)) as updates:
                self.models.append(view.understudy.fork(1).play(updates).model.weights)
        return view.zeros()


@pytest.mark.parametrize("name", ["InTheBroadcast", "TwoRoundsLate"])
def test_a_rehearsal_sees_a_step_that_the_rule_holds_back(name):
    simulation = play(*rule(name), f"+attack._target_={__name__}.Foreseeing")
    calm, pushed = simulation.adversary.groups[0].attack.models
    torch.testing.assert_close(pushed - calm, torch.full_like(calm, 2 * 8 / 8))


class FollowingTheRoot(byzlab.Aggregator):
    root_size = 100

    def aggregate(self, updates, context):
        return context.root_delta


def test_the_roots_batches_are_drawn_afresh_and_its_momentum_is_left_alone():
    settings = *rule("FollowingTheRoot"), *REHEARSING, "local.momentum=0.9", "local.keep_state=true"
    simulation = byzlab.build([*SMALL, *settings])
    real = simulation.server.run_round().outcome.delta
    one, other = simulation.adversary.groups[0].attack.foreseen
    assert not (one.equal(real) or other.equal(real) or one.equal(other))
    models = [play(*settings, f"+attack.rehearses={on}").server.model for on in (True, False)]
    assert models[0].sha256() == models[1].sha256()


@pytest.mark.parametrize("attack", [("attack=ipm",), ("attack=composed", "attack.epochs=3")])
@pytest.mark.parametrize("work", ["local.epochs=2", "local.steps=3", "local.drop_last=true"])
def test_attackers_report_the_work_of_an_honest_client(attack, work):
    honest, attacked = (
        byzlab.build([*SMALL, work, "partition=quantity", *lines]).server.run_round().updates
        for lines in ((), attack)
    )
    assert attacked.samples.tolist() == honest.samples.tolist()
    assert not attacked.unreported.any()


@pytest.mark.parametrize("extra", ["model.batch_norm=true", "algorithm=scaffold"])
def test_attackers_that_skip_training_repeat_no_value(extra):
    updates = byzlab.build(["attack=ipm", "num_byzantine=4", extra]).server.run_round().updates
    stacks = [*updates.buffers.values(), *updates.payloads.values()]
    columns = [values.sum(dim=1).tolist() for values in stacks if values.is_floating_point()]
    assert columns
    for column in (*columns, updates.losses.tolist()):
        assert len(set(column)) == 20 and 0 not in column


def test_the_highest_loss_is_an_attackers_about_as_often_as_their_share():
    simulation = byzlab.build(
        ["model=logreg", "attack=ipm", "attack.epsilon=0", "num_byzantine=10"]
    )
    rounds = (simulation.server.run_round().updates for _ in range(60))
    hits = sum(u.ids[u.losses.argmax()] in simulation.adversary.byzantine for u in rounds)
    assert 18 <= hits <= 42  # within three deviations of 30
