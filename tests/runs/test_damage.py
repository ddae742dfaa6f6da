"""Result folders that were cut short, edited, deleted from or filled up."""

import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

import byzlab
from byzlab.report import table
from byzlab.runs.runner import Pause, execute

SMALL = ("model=logreg", "num_clients=4", "rounds=6", "progress=false")
DEEP = b"[" * 100_000 + b"]" * 100_000


def halved(data):
    return data[: len(data) // 2]


def first_lines(count):
    return lambda data: b"".join(data.splitlines(keepends=True)[:count])


def windows(data):
    return b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n"


def damage(path, change):
    path.unlink() if change is None else path.write_bytes(change(path.read_bytes()))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return byzlab.run([*SMALL, f"results_dir={tmp_path_factory.mktemp('whole')}"])


@pytest.fixture
def stored(whole, tmp_path):
    return Path(shutil.copytree(whole.path, tmp_path / "results" / whole.path.name))


@pytest.fixture
def paused(tmp_path, whole):
    def pause(row):
        if row["round"] == 4:
            raise Pause

    with pytest.raises(Pause):
        execute(byzlab.build([*SMALL, f"results_dir={tmp_path / 'results'}"]), [pause])
    return tmp_path / "results" / whole.path.name


def assert_refused_and_redone(run, folder, name, whole):
    before = contents(folder)
    for ask in (lambda: run(*SMALL), lambda: byzlab.resume(folder)):
        with pytest.raises(byzlab.InputError, match=re.escape(name)):
            ask()
    assert contents(folder) == before
    redone = run(*SMALL, "redo_damaged=true")
    assert (redone.path, redone.reused) == (folder, False)
    assert contents(folder)["rounds.jsonl"] == contents(whole.path)["rounds.jsonl"]
    (kept,) = (folder.parent / ".damaged").iterdir()
    assert contents(kept) == before
    assert byzlab.load(folder.parent, superseded=True).path.tolist() == [str(folder)]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *((name, None) for name in ("config.yaml", "rounds.jsonl", "model.npz")),
        *((name, halved) for name in ("config.yaml", "rounds.jsonl", "model.npz", "summary.json")),
        *((name, lambda _: DEEP) for name in ("config.yaml", "summary.json")),
        ("rounds.jsonl", first_lines(3)),
        ("rounds.jsonl", lambda data: data.replace(b'"accuracy": 0.', b'"accuracy": 0.9', 1)),
        ("config.yaml", lambda data: data.replace(b"seed: 0", b"seed: 1")),
        ("summary.json", lambda _: b"{}"),
        ("summary.json", lambda data: data.replace(b'"rounds": 6', b'"rounds": "6"')),
        ("summary.json", lambda data: data.replace(b'"accuracy":', b'"other":')),
        ("model.npz", lambda data: data[:500] + bytes(100) + data[600:]),
    ],
)
def test_a_damaged_file_is_named_and_kept_when_the_run_is_redone(run, stored, whole, name, change):
    damage(stored / name, change)
    assert_refused_and_redone(run, stored, name, whole)


@pytest.mark.parametrize(
    ("name", "change"),
    [("checkpoint.npz", halved), ("rounds.jsonl", first_lines(3)), ("rounds.jsonl", None)],
)
def test_the_same_for_an_unfinished_run(run, paused, whole, name, change):
    damage(paused / name, change)
    assert_refused_and_redone(run, paused, name, whole)


def test_an_unfinished_run_is_not_resumed_under_an_edited_config(paused):
    damage(paused / "config.yaml", lambda data: data.replace(b"lr: 0.1", b"lr: 0.2"))
    with pytest.raises(byzlab.InputError, match=r"config\.yaml is damaged"):
        byzlab.resume(paused)


def test_a_sweep_redoes_only_its_damaged_cell(cli, tmp_path):
    cli("-m", *SMALL, "seed=0,1")
    damage(next(tmp_path.glob("results/*/model.npz")), None)
    status, _, err = cli("-m", *SMALL, "seed=0,1")
    assert status == 1 and "model.npz is missing" in err and "redo_damaged=true" in err
    status, out, _ = cli("-m", *SMALL, "seed=0,1", "redo_damaged=true")
    assert status == 0 and "2 finished (1 already stored)" in out


def test_windows_line_endings_are_no_damage(run, stored):
    expected = table(stored, metric="accuracy@last5").to_csv()
    for name in ("config.yaml", "rounds.jsonl", "summary.json", "requested.txt"):
        damage(stored / name, windows)
    assert table(stored, metric="accuracy@last5").to_csv() == expected
    assert run(*SMALL).reused


def test_a_log_with_windows_line_endings_resumes(run, paused, whole):
    damage(paused / "rounds.jsonl", lambda data: windows(data) + b'{"round": 5, "sel')
    assert contents(run(*SMALL).path)["rounds.jsonl"] == contents(whole.path)["rounds.jsonl"]


@pytest.mark.parametrize("is_old", [False, True])
def test_no_metric_is_read_from_a_log_that_was_cut(stored, whole, is_old):
    if is_old:  # b3707c3 stored no hash of the log.
        summary = {key: value for key, value in whole.summary.items() if key != "rounds_sha256"}
        (stored / "summary.json").write_text(json.dumps(summary))
    damage(stored / "rounds.jsonl", first_lines(3))
    with pytest.raises(byzlab.InputError, match=r"rounds\.jsonl .*3 of the run's 6 rounds"):
        table(stored, metric="accuracy@last5")


@pytest.mark.parametrize("name", ["config.yaml", "summary.json"])
@pytest.mark.parametrize("change", [first_lines(0), halved, lambda _: DEEP])
def test_a_report_skips_a_damaged_run(stored, caplog, name, change):
    damage(stored / name, change)
    assert byzlab.load(stored.parent).empty
    assert name in caplog.text and len(caplog.text) < 600


def test_a_report_marks_an_edited_config(stored):
    damage(stored / "config.yaml", lambda data: data.replace(b"name: mean", b"name: krum"))
    assert "ᶠ a run's config.yaml was changed" in repr(table(stored))


def test_a_stored_run_is_read_from_a_read_only_folder(cli, stored, monkeypatch):
    def refuse(*_, **__):  # Permissions don't bind root, whom tests often run as.
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    monkeypatch.setattr(Path, "write_text", refuse)
    assert "(stored result)" in cli(*SMALL)[1]
    assert "1 already stored" in cli("-m", *SMALL)[1]


def test_a_full_disk_stops_the_run_in_a_line_and_it_resumes(run, whole):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))  # the config, and some of the log
    try:
        with pytest.raises(byzlab.InputError, match=r"cannot write .*Make room"):
            run(*SMALL)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert run(*SMALL).summary["rounds_sha256"] == whole.summary["rounds_sha256"]


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from byzlab.kernels.jit import entry\nprint(entry(lambda x: x + 1)(2))"
    )
    (tmp_path / "__pycache__").touch()  # A file in a folder's place stops root too.
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    environment = os.environ | nowhere | {"PYTHONPATH": str(Path(byzlab.__file__).parents[1])}
    ended = subprocess.run(
        [sys.executable, tmp_path / "kernel.py"], env=environment, capture_output=True, text=True
    )
    assert ended.stdout == "3\n", ended.stderr
