import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import byzlab
from byzlab.config.components import call, parameters_of
from byzlab.config.composition import compose_config
from byzlab.network.settings import NetworkSettings

ROOT = Path(__file__).parents[2]


@pytest.fixture
def served(tmp_path):
    """A simulation that listens on a free port, and the overrides for its workers."""
    pytest.importorskip("grpc")
    simulations = []

    def served(*overrides):
        common = ["transport=grpc", "transport.join_timeout=120", f"results_dir={tmp_path}"]
        simulations.append(simulation := byzlab.build([*common, *overrides]))
        address = simulation.server.pool.transport.address
        return simulation, [*common, *overrides, f"transport.address={address}"]

    yield served
    for simulation in simulations:
        simulation.close()


@pytest.fixture
def thread_worker(request):
    """Serve from a thread, which saves a process's start-up. Returns the worker and its future."""
    pytest.importorskip("grpc")
    from byzlab.runs.grpc_worker import Worker

    threads = ThreadPoolExecutor(8)
    # After a failure a worker goes on until its server closes, which may come later.
    request.addfinalizer(lambda: threads.shutdown(wait=False))

    def start(overrides, clients=(), prepare=lambda worker: None, **options):
        config = compose_config([*overrides, "transport.join_timeout=3"])
        network = call(NetworkSettings, parameters_of(config["transport"]), "transport")
        worker = Worker(config, network, list(clients), **options)
        prepare(worker)
        return worker, threads.submit(worker.serve)

    return start


@pytest.fixture
def process(tmp_path):
    """Start Python with these arguments. Whatever still runs at the end is killed."""
    pytest.importorskip("grpc")
    started = []

    def start(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment))
        return started[-1]

    yield start
    for child in started:
        child.kill()
        child.wait()
