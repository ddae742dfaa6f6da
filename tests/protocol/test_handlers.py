from dataclasses import dataclass

import pytest

import byzlab
from byzlab.protocol import messages

SMALL = ["model=logreg", "num_clients=4", "rounds=2"]


@dataclass(frozen=True, kw_only=True)
class Ping(messages.Message):
    number: int = 0


@dataclass(frozen=True, kw_only=True)
class Pong(messages.Message):
    number: int


def spy_on(end):
    kinds = []
    for kind in list(end.handlers):

        def spy(message, handler=end.handlers[kind]):
            kinds.append(type(message).__name__)
            return handler(message)

        end.register_handlers(kind, spy)
    return kinds


def test_a_round_is_one_message_for_the_whole_cohort():
    simulation = byzlab.build([*SMALL, "rounds=1", "log.client_tests=true"])
    to_host, to_server = spy_on(simulation.host), spy_on(simulation.server.pool)
    simulation.step()
    assert to_host == ["Assign", "Peers", "Describe", "Train", "Evaluate", "Describe", "Finish"]
    assert to_server == ["Join", "Info", "Info", "Trained", "Metrics", "Info"]
    assert simulation.host.final_model is simulation.server.model
    assert simulation.population.engine.name == "batched"


def test_the_server_gets_the_engines_own_matrix():
    simulation, written = byzlab.build(SMALL), []
    train = simulation.population.engine.train
    simulation.population.engine.train = lambda tasks, into: (
        written.append(into),
        train(tasks, into),
    )
    assert simulation.server.run_round().updates.deltas is written[0].deltas


def test_join_information_has_samples_and_resources():
    simulation = byzlab.build([*SMALL, "resources=equal", "resources.bandwidth=5"])
    infos = simulation.server.pool.describe([0, 3])
    assert [(i.id, i.num_train_samples, i.bandwidth) for i in infos] == [(0, 360, 5), (3, 359, 5)]


def test_users_add_their_own_messages():
    simulation = byzlab.build(SMALL)
    pool = simulation.server.pool
    simulation.host.register_handlers(Ping, lambda m: Pong(clients=m.clients, number=m.number + 1))
    pool.register_handlers(Pong, lambda reply: (reply.clients, reply.number))
    assert pool.send(Ping(clients=[1, 2], number=6)) == [([1, 2], 7)]


def test_unknown_and_stale_messages_are_logged_and_change_nothing(caplog):
    plain, pestered = byzlab.build(SMALL), byzlab.build(SMALL)
    pool = pestered.server.pool
    for _ in range(2):
        assert pool.send(Ping(clients=[0])) == []
        assert pestered.step() == plain.step()
    assert pool.send(messages.AskSizes(clients=[0], round=1)) == []
    pestered.host.register_handlers(Ping, lambda _: Pong(number=1))
    assert pool.send(Ping(clients=[0])) == []
    assert "unknown kind Ping" in caplog.text and "unknown kind Pong" in caplog.text
    assert "stale AskSizes of round 1 in round 2" in caplog.text


def test_a_server_that_is_set_back_is_not_stale():
    server = byzlab.build(SMALL).server
    start = server.state_dict()
    first, _ = (server.run_round().outcome.delta for _ in range(2))
    server.load_state_dict(start)
    assert server.run_round().outcome.delta.equal(first)


def test_a_handler_needs_a_message_class():
    with pytest.raises(byzlab.InputError, match="subclass of Message"):
        byzlab.build(SMALL).host.register_handlers("ping", print)


def test_a_host_subclass_is_configured_and_resumes(tmp_path, monkeypatch, resumes):
    (tmp_path / "own_host.py").write_text("""
from byzlab.network import host
from byzlab.protocol import messages

class Fading(host.Host):
    def set_up(self):
        self.train = self.register_handlers(messages.Train, self.fade)

    def fade(self, message):
        self.state["calls"] = self.state.get("calls", 0) + 1
        reply = self.train(message)
        reply.updates.deltas.div_(2 * self.state["calls"])
        return reply
""")
    monkeypatch.syspath_prepend(tmp_path)
    own = [*SMALL, "wiring.host._target_=own_host.Fading"]
    halved, whole = (byzlab.build(o).server.run_round().updates.deltas for o in (own, SMALL))
    assert halved.equal(whole / 2)
    resumes(*own, after=1)
