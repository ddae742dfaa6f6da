import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import byzlab
from tests.device.stand_in import standing_in

ROOT = Path(__file__).parent.parent


def pytest_addoption(parser):
    parser.addoption("--stand-in", action="store_true", help="run the CUDA tests without a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"cuda", "gpu_or_stand_in"} & set(item.fixturenames):
            item.add_marker("cuda")


@pytest.fixture(autouse=True)
def _seeded_torch():
    torch.manual_seed(0)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def run(tmp_path):
    """`byzlab.run` on digits, into this test's own results folder."""

    def run(*overrides, **options):
        quiet = [f"results_dir={tmp_path / 'results'}", "progress=false"]
        return byzlab.run([*quiet, *overrides], **options)

    return run


@pytest.fixture
def start_command(tmp_path):
    """Start `python main.py` in this test's folder."""

    def start(*arguments):
        path = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
        return subprocess.Popen(
            [sys.executable, ROOT / "main.py", *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def command(start_command):
    """Run `python main.py` to its end. It takes seconds, so prefer `run`."""

    def command(*arguments):
        process = start_command(*arguments)
        stdout, stderr = process.communicate(timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    return command


@pytest.fixture
def resumes(tmp_path):
    """Assert that a run, its fork and its checkpoint after round `after` end in the same bits."""
    from byzlab.core.archive import read_archive, write_archive
    from byzlab.store.folder import json_line

    def finish(simulation):
        rows = []
        while not simulation.done:
            rows.append(json_line(simulation.step()))
        return rows, simulation.server.model.sha256()

    def resumes(*overrides, after, **options):
        unbroken, resumed = (byzlab.build(overrides, **options) for _ in range(2))
        for _ in range(after):
            unbroken.step()
        state, forked = unbroken.state_dict(), unbroken.fork()
        expected = finish(unbroken)
        assert expected[0], "no round was left to resume"
        with (tmp_path / "checkpoint.npz").open("wb") as file:
            write_archive(file, state)  # only now, when the run has moved on
        resumed.load_state_dict(read_archive(tmp_path / "checkpoint.npz"))
        assert finish(resumed) == expected
        assert finish(forked) == expected

    return resumes


@pytest.fixture(scope="session")
def mnist_dir():
    folder = Path(os.environ.get("BYZLAB_DATA", "unset")).resolve()
    if not (folder / "MNIST" / "raw").is_dir():
        pytest.skip("set BYZLAB_DATA to a folder that holds MNIST/raw")
    return folder


@pytest.fixture
def stand_in():
    """`device=cuda` without a GPU."""
    with standing_in() as device:
        yield device
    assert not device.faults


@pytest.fixture
def cuda(request):
    if request.config.getoption("--stand-in"):
        request.getfixturevalue("stand_in")
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA device, or --stand-in")
    return torch.device("cuda")


@pytest.fixture(scope="session")
def no_network():
    if any(name != "lo" for _, name in socket.if_nameindex()) and _has_routes():
        pytest.skip("needs a machine without a network: run `make test-flower test-trackers`")


def _has_routes():
    """A new network namespace may list tunnel devices, but has no route at all."""
    try:
        with open("/proc/net/route") as four, open("/proc/net/ipv6_route") as six:  # noqa: PTH123
            return len(four.readlines()) > 1 or any(line.split()[-1] != "lo" for line in six)
    except OSError:
        return True
