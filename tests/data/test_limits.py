"""Files that would exhaust memory are refused in a line, by a process with little of it."""

import gzip
import json
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from numpy.lib import format as npy

import byzlab
from byzlab.data.limits import host_memory

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

SECONDS = 10  # of processor time, for each file
PROGRAM = """
import itertools, json, resource, sys, time
from pathlib import Path

import torch

from byzlab import InputError
from byzlab.config.options import option_node
from byzlab.data import limits, tabular
from byzlab.data.loading import load_dataset

class Vast(torch.utils.data.Dataset):
    def __len__(self):
        return 10**10

    def __getitem__(self, at):
        return torch.zeros(8), at % 2

class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        return ((torch.zeros(50_000), at % 2) for at in itertools.count())

# Libraries reserve address space by the machine, so the cap counts from here.
cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
assert limits.host_memory() <= cap
limits.host_memory = lambda: 10**9
answers = {}
for name, (option, changes) in json.loads(sys.argv[1]).items():
    start = time.process_time()
    try:
        load_dataset(option_node("dataset", option) | changes, Path.cwd(), torch.device("cpu"))
    except InputError as error:
        answers[name] = str(error), time.process_time() - start
print(json.dumps(answers))
"""
CASES = {
    "false header": ("npz", {"path": "false.npz"}, "x.npy claims uint8[1000000, 9000000] but"),
    "packed zeros": ("npz", {"path": "zeros.npz"}, "would take 0.4 GB"),
    "nested JSON": ("leaf", {"path": "nested"}, "nested too deeply"),
    "one-hot": ("csv", {"path": "hot.csv"}, "9,000 inputs, would take 0.7 GB"),
    "categories": ("csv", {"path": "many.csv"}, "a categorical one may have 1,000"),
    "columns": ("csv", {"path": "wide.csv"}, "over 100,000 columns"),
    "cells": ("csv", {"path": "blank.csv"}, "rows of 5,001 columns, would take 40.0 GB"),
    "bytes": ("csv", {"path": "vast.csv"}, "would take 5.0 GB"),
    "classes": ("csv", {"path": "small.csv", "num_classes": 10**6}, "1,000,000 classes"),
    "IDX header": ("mnist", {"sha256s": None}, "claims would take"),
    "long Dataset": ("custom", {"_target_": "__main__.Vast"}, "10,000,000,000 items of Vast"),
    "endless Dataset": ("custom", {"_target_": "__main__.Endless"}, "items of Endless"),
}


def write_npz(path, shape, size):
    header = BytesIO()
    npy.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": shape})
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("x.npy", header.getvalue() + bytes(size))


def write_categories(path, rows, columns, values):
    lines = (f"v{at % values}," * columns + f"{at % 7}\n" for at in range(rows))
    path.write_text("".join(f"c{at}," for at in range(columns)) + "label\n" + "".join(lines))


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    write_npz(folder / "false.npz", (10**6, 9 * 10**6), 100)
    write_npz(folder / "zeros.npz", (10**4, 10**4), 10**8)
    (folder / "nested/train").mkdir(parents=True)
    (folder / "nested/train/1.json").write_text("[" * 200_000 + "]" * 200_000)
    write_categories(folder / "hot.csv", 20_000, 10, 900)
    write_categories(folder / "many.csv", 6_000, 1, 2_000)
    (folder / "wide.csv").write_text("x," * 200_000 + "label\n")
    (folder / "blank.csv").write_text(
        "".join(f"c{n}," for n in range(5000)) + "label" + "\n" * 10**6
    )
    (folder / "small.csv").write_text("x,label\n" + "1,0\n2,1\n" * 5)
    with (folder / "vast.csv").open("wb") as file:
        file.truncate(5 * 10**9)  # sparse, so it takes no disk
    (folder / "MNIST/raw").mkdir(parents=True)
    for side in ("train", "t10k"):
        for part in ("images-idx3", "labels-idx1"):
            claim = gzip.compress(b"\0\0\x08\x03" + b"\0\x01\0\0" * 3)
            (folder / f"MNIST/raw/{side}-{part}-ubyte.gz").write_bytes(claim)
    root = f"import sys; sys.path.insert(0, {str(Path(byzlab.__file__).parents[1])!r})"
    cases = json.dumps({name: case[:2] for name, case in CASES.items()})
    command = [sys.executable, "-c", root + PROGRAM, cases]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    (folder / "vast.csv").unlink()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_it_is_refused_in_a_line_within_seconds(name, answers):
    message, seconds = answers[name]
    assert CASES[name][2] in message and "\n" not in message and seconds < SECONDS


@pytest.mark.parametrize(
    ("membership", "limit"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("5:cpu:/other\n4:memory:/slurm/job_7", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("0::/hidden/by/a/container", "memory.max"),
    ],
)
def test_the_limit_of_the_jobs_own_control_group_counts(tmp_path, monkeypatch, membership, limit):
    files = {"own": membership, "slurm/job_8/memory.max": "5", "slurm/memory.max": "max"}
    for name, text in (files | {limit: "123456"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr("byzlab.data.limits._MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr("byzlab.data.limits._CGROUPS", tmp_path)
    assert host_memory() == 123456
