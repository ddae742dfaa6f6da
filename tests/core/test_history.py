import pytest
import torch

from byzlab import InputError
from byzlab.core.history import History


def record(history, by_client):
    history.record(by_client, torch.tensor([[float(value)] for value in by_client.values()]))


def test_a_window_advances_only_when_its_client_takes_part():
    history = History(window=2)
    for by_client in ({7: 1, 3: 10}, {3: 20}, {3: 40, 7: 5}):
        record(history, by_client)
    assert history.short([7, 3]).flatten().tolist() == [3, 30]
    assert history.long([7, 3]).flatten().tolist() == [6, 70]
    assert [history.count(client) for client in (7, 3, 0)] == [2, 3, 0]


def test_huge_deltas_saturate():
    history = History()
    for _ in range(5):
        record(history, {0: 3e38})
    assert history.short([0]).item() == pytest.approx(3e38)
    assert history.long([0]).item() == torch.finfo(torch.float32).max


def test_it_keeps_its_own_copy():
    history, deltas = History(), torch.ones(1, 1)
    history.record([0], deltas)
    deltas.zero_()
    history.long([0]).zero_()
    assert history.short([0]).item() == history.long([0]).item() == 1


def test_a_fork_leaves_the_original_alone():
    history = History()
    record(history, {0: 1})
    fork = history.fork()
    record(fork, {0: 3})
    assert (fork.long([0]).item(), history.long([0]).item(), history.count(0)) == (4, 1, 1)


def test_only_what_is_asked_for_is_stored():
    history = History(keep=["long"])
    record(history, {0: 1})
    assert history.state_dict()["recent"] == {}
    with pytest.raises(InputError, match="short history is not kept"):
        history.short([0])
