"""Workers in threads, over real loopback sockets."""

import gc
import shutil
import socket
import subprocess
import time
from copy import deepcopy
from dataclasses import replace

import pytest
import torch

import byzlab
from byzlab.protocol import messages

pytestmark = pytest.mark.slow

SMALL = ["model=logreg", "num_clients=4", "local.steps=2", "rounds=2"]


def finish(simulation):
    rows = []
    while not simulation.done:
        rows.append(simulation.step())
    return rows


@pytest.mark.parametrize(
    "engine", [["engine=loop", "model.batch_norm=true"], ["engine=compiled"], []]
)
def test_every_mode_gives_the_rows_that_it_gives_in_process(engine, served, thread_worker):
    modes = ["num_clients=6", "per_round=4", "rounds=4", *engine]
    modes += ["attack=label_flip", "num_byzantine=1", "schedule=asynchronous", "local.steps=2"]
    modes += ["selection=power_of_choice", "evaluation.validation=0.2", "finetune.steps=1"]
    simulation, overrides = served(*modes)
    futures = [thread_worker(overrides, count=3)[1] for _ in range(2)]
    assert finish(simulation) == finish(byzlab.build(modes))
    assert [future.result(30) for future in futures] == [None, None]


def test_a_model_past_four_mebibytes_arrives(served, thread_worker):
    large = ["model.hidden=[16000]", "num_clients=2", "local.steps=1", "rounds=1"]
    (simulation, overrides), plain = served(*large), byzlab.build(large)
    worker, future = thread_worker(overrides, [0, 1])
    finish(simulation), finish(plain), future.result(30)
    assert plain.server.model.nbytes > 4 << 20
    assert worker.host.final_model.sha256() == plain.server.model.sha256()


def test_a_worker_brings_its_own_data(served, thread_worker):
    simulation, overrides = served(*SMALL)
    thread_worker(overrides, [0, 1, 2])
    thread_worker([*overrides, "partition=sorted"], [3], own_data=True)
    assert simulation.server.run_round().updates.sizes.tolist() == [360, 359, 359, 1437]
    finish(simulation)


def test_a_worker_that_is_ahead_of_the_checkpoint_goes_back(served, thread_worker):
    kept = [*SMALL, "rounds=4", "local.momentum=0.9", "local.keep_state=true"]
    first, overrides = served(*kept)
    thread_worker(overrides, [0, 1, 2, 3])
    second = byzlab.build(overrides)
    first.step()
    second.load_state_dict(deepcopy(first.state_dict()))
    first.step(), first.state_dict(), first.step()  # a checkpoint that the server never wrote
    first.close()
    assert finish(second) == finish(byzlab.build(kept))[1:]


def for_another(reply):
    return replace(reply, clients=[0], updates=replace(reply.updates, ids=reply.updates.ids * 0))


def twice(reply):
    return replace(reply, clients=[3, 3], updates=reply.updates.take([0, 0]))


def with_deltas(change):
    return lambda r: replace(r, updates=replace(r.updates, deltas=change(r.updates.deltas)))


def test_a_reply_that_does_not_fit_costs_only_its_sender(served, thread_worker, caplog):
    lies = [for_another, twice, with_deltas(lambda d: d[:, 1:]), with_deltas(torch.Tensor.double)]

    def prepare(worker):
        train = worker.host.handlers[messages.Train]
        worker.host.handlers[messages.Train] = lambda m: lies.pop(0)(train(m))

    simulation, overrides = served(*SMALL, "rounds=1000")
    thread_worker(overrides, [0, 1, 2])
    thread_worker(overrides, [3], prepare)
    while lies:  # It is cut off each time, and joins again.
        assert simulation.server.run_round().updates.ids.tolist() == [0, 1, 2]
        time.sleep(0.1)
    simulation.server.pool.finish(simulation.server.model)
    simulation.close()
    assert "a client that it was not asked about" in caplog.text
    assert "answered twice for one client" in caplog.text
    assert caplog.text.count("with a Trained that doesn't fit") == 2


def test_ids_that_are_taken_and_other_settings_are_refused(served, thread_worker):
    simulation, overrides = served(*SMALL)
    thread_worker(overrides, [0, 1, 2, 3])
    simulation.step()
    refusals = {
        "client 3 has another worker": thread_worker(overrides, [3])[1],
        "differ in local": thread_worker([*overrides, "local.lr=1"], [3])[1],
        "ids run from 0 to 3": thread_worker(overrides, [4])[1],
    }
    while not all(future.done() for future in refusals.values()):
        simulation.server.pool.describe([0])
        time.sleep(0.05)
    assert "missing" not in simulation.step()
    for message, future in refusals.items():
        assert message in str(future.exception())


def test_a_worker_cannot_send_shares_in_anothers_name(served, thread_worker, caplog):
    def prepare(worker):
        post = worker.host.post
        worker.host.post = lambda shares: post(replace(share, sender=0) for share in shares)

    simulation, overrides = served(*SMALL, "collection=secret_shared", "collection.groups=2")
    worker, _ = thread_worker(overrides, [0, 1, 2])
    thread_worker(overrides, [3], prepare)
    for row in finish(simulation):
        assert row["missing"] == next(group for group in row["groups"] if 3 in group)
        assert "skipped" not in row
    assert "not from that worker's client" in caplog.text
    assert messages.Train not in worker.host.handlers


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_and_a_token_protect_the_server_and_the_shares(served, thread_worker, tmp_path, caplog):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
    command = [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "token").write_text("the-right-token-0123\n")
    (tmp_path / "guess").write_text("the-wrong-token-0123\n")
    files = {"cert": "cert", "key": "key", "ca": "cert", "token_file": "token"}
    shared = [*SMALL, "collection=secret_shared", "engine=loop"]
    secured = [f"transport.{key}={tmp_path / name}" for key, name in files.items()]
    simulation, overrides = served(*shared, *secured)
    _, guesser = thread_worker([*overrides, f"transport.token_file={tmp_path / 'guess'}"], [0])
    assert "refused this worker's join token" in str(guesser.exception(30))
    in_clear = [f"transport.{key}=null" for key in ("cert", "key", "ca")]
    assert "no connection" in str(thread_worker([*overrides, *in_clear], [0])[1].exception(30))
    for ids in ([0, 1], [2, 3]):
        thread_worker(overrides, ids)
    assert finish(simulation) == finish(byzlab.build(shared))
    assert "token-0123" not in caplog.text + str(simulation.config)


def test_the_wait_for_workers_ends(served):
    simulation, _ = served(*SMALL, "transport.join_timeout=0.1")
    with pytest.raises(byzlab.InputError, match="4 clients had no worker"):
        simulation.step()


def test_the_socket_opens_late_and_closes_with_the_simulation():
    pytest.importorskip("grpc")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        simulation = byzlab.build([*SMALL, "transport=grpc", f"transport.address=127.0.0.1:{port}"])
        with pytest.raises(byzlab.InputError, match="cannot listen"):
            simulation.step()
    assert simulation.server.pool.transport.address.endswith(f":{port}")
    del simulation
    gc.collect()
    socket.create_server(("127.0.0.1", port)).close()
