"""Real processes. Each takes seconds to start, so one test tells a long story."""

import json
import signal
import socket
import time

import pytest
import torch

import byzlab
from byzlab.config.composition import compose_config
from byzlab.network.settings import agreement

pytestmark = pytest.mark.slow

SMALL = ["model=logreg", "num_clients=4", "local.steps=2"]
WORKER = ["-m", "byzlab.worker"]

# Joins as client 3, answers Assign, then answers every request twice or with noise.
ROGUE = """
import json, os, queue, struct, sys
import grpc

address, settings, fault = sys.argv[1:]
outbox = queue.SimpleQueue()

def send(serial, kind=None, **fields):
    header = {"kind": f"byzlab.{kind}", "arrays": [], "fields": fields}
    text = json.dumps(header).encode() if kind else b""
    for frame in filter(None, [struct.pack("<4sQQ", b"byz1", serial, len(text)), text]):
        outbox.put(frame)

send(0, "Join", clients=[3], settings=json.loads(settings))
channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
try:
    for frame in channel.stream_stream("/byzlab.Federation/Session")(iter(outbox.get, None)):
        if frame.startswith(b"byz1"):
            serial = struct.unpack("<4sQQ", frame)[1]
        elif b"byzlab.Train" in frame and fault == "noise":
            outbox.put(os.urandom(1000))
        elif frame.startswith(b'{"kind"'):
            for _ in range(2 if b"byzlab.Train" in frame else 1):
                send(serial)
except grpc.RpcError:
    os._exit(0)
os._exit(1)
"""


def until(holds, pause=0.3):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(pause)


def test_spawned_workers_share_secrets_and_match_the_run_in_process():
    pytest.importorskip("grpc")
    shared = [*SMALL, "rounds=3", "collection=secret_shared", "attack=sign_flip", "num_byzantine=1"]
    spawning, plain = (
        byzlab.build([*shared, "transport=grpc", "transport.spawn=2"]),
        byzlab.build(shared),
    )
    assert "missing" not in spawning.step()
    children = spawning.server.pool.transport._spawned.processes
    for simulation in (spawning, plain):
        while not simulation.done:
            simulation.step()
    torch.testing.assert_close(spawning.server.model.weights, plain.server.model.weights)
    assert len(children) == 2 and None not in [child.poll() for child in children]


def test_a_faulty_worker_costs_only_its_own_replies(served, process, thread_worker, caplog):
    simulation, overrides = served(*SMALL, "rounds=100000", "transport.timeout=4")
    server, everyone, others = simulation.server, [0, 1, 2, 3], [0, 1, 2]
    thread_worker(overrides, others)
    worker = process(*WORKER, "--clients=3", *overrides)

    def arrivals():
        report = server.run_round()
        assert report.outcome is not None and report.updates.ids.tolist()[:3] == others
        return report.updates.ids.tolist()

    until(lambda: arrivals() == everyone)

    worker.send_signal(signal.SIGSTOP)
    assert arrivals() == others and "did not answer within" in caplog.text
    worker.send_signal(signal.SIGCONT)
    until(lambda: arrivals() == everyone)

    server.select_clients()
    worker.kill()
    server.train_model()
    report = server.update_model()
    assert (report.updates.ids.tolist(), report.notes["missing"]) == (others, [3])

    settings = json.dumps(agreement(compose_config(overrides), simulation.workload))
    for fault, message in {"noise": "sent rubbish", "twice": "answered twice"}.items():
        rogue = process("-c", ROGUE, server.pool.transport.address, settings, fault)
        until(lambda rogue=rogue: arrivals() == others and rogue.poll() is not None)
        assert rogue.returncode == 0 and message in caplog.text

    replacement = process(*WORKER, *overrides)  # It is given the id that is free.
    until(lambda: arrivals() == everyone)
    server.pool.finish(server.model)
    simulation.close()
    assert replacement.wait(60) == 0


def test_a_killed_server_resumes_and_its_worker_goes_back_too(process, run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    kept = [*SMALL, "rounds=60", "local.momentum=0.9", "local.keep_state=true"]
    kept += ["schedule=asynchronous", "schedule.count=2"]
    networked = [*kept, "transport=grpc", f"transport.address={address}", "checkpoint_seconds=0"]
    results = tmp_path / "results"
    first = process("-m", "main", *networked, "progress=false")
    worker = process(*WORKER, "--clients=0-3", *networked)
    until(lambda: any(log.stat().st_size > 2000 for log in results.glob("*/*.jsonl")), pause=0.02)
    first.kill()
    first.wait()
    (checkpoint,) = results.glob("*/checkpoint.npz")

    resumed = run(*networked)
    assert resumed.path == checkpoint.parent and not resumed.reused
    assert resumed.summary["model_sha256"] == run(*kept).summary["model_sha256"]
    assert worker.wait(60) == 0 and not (results / ".workers").exists()
