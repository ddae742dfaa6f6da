import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
import torch

from byzlab.cli.main import main
from byzlab.config.composition import Composer, compose_config
from byzlab.errors import InputError
from byzlab.sweeps import pool
from byzlab.sweeps.cluster_memory import gigabytes_for
from byzlab.sweeps.job import Job
from byzlab.sweeps.mailbox import Mailbox
from tests.runs.sweeping import QUICK, played, summaries, wait_until

pytestmark = pytest.mark.slow

COUNTING = """\
from aggregators import Aggregator

calls = []

class Mine(Aggregator):
    def aggregate(self, updates, context):
        calls.append(1)
        context.log["calls"] = len(calls)
        return updates.deltas.mean(0)
"""

# torch sums a large tensor in a part for each of its threads.
IMPORTING = """\
from aggregators import Aggregator

class Mine(Aggregator):
    def aggregate(self, updates, context):
        __import__("my_library")
        return updates.deltas.mean(0)
"""

SUMMING = """\
from aggregators import Aggregator

class Mine(Aggregator):
    def aggregate(self, updates, context):
        return updates.deltas.mean(0) * updates.deltas.sum().cos()
"""


def test_a_sweep_takes_a_process_for_each_core(start_command, mine, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = min(2, len(os.sched_getaffinity(0)))
    (tmp_path / "hold").touch()
    process = start_command("-m", *mine, "rounds=2", "aggregator.tau=1,2")
    try:
        wait_until(lambda: len(played(tmp_path)) == 2 * cores, process)  # all are in round 2
    finally:
        (tmp_path / "hold").unlink()
    assert "2 finished" in process.communicate(timeout=240)[0]


def test_a_cell_meets_nothing_that_another_left_in_a_users_module(cli, lab, tmp_path):
    (lab / "my_rule.py").write_text(COUNTING)
    cli("-m", "-cd", str(lab), "aggregator=mine", *QUICK, "seed=0,1,2", "hydra.launcher.n_jobs=1")
    rows = [json.loads((folder / "rounds.jsonl").read_text()) for folder in summaries(tmp_path)]
    assert [row["defence"]["calls"] for row in rows] == [1, 1, 1]


def test_a_later_pool_does_not_import_a_library_again(cli, lab, tmp_path, monkeypatch):
    (library := tmp_path / "site-packages").mkdir()
    (library / "my_library.py").write_text("with open('imports', 'a') as f:\n    f.write('.')\n")
    monkeypatch.syspath_prepend(library)
    (lab / "my_rule.py").write_text(IMPORTING)
    for seed in range(4):
        cli("-m", "--config-dir", str(lab), "aggregator=mine", *QUICK, f"seed={seed}")
    assert len(summaries(tmp_path)) == 4
    assert (tmp_path / "imports").read_text() == ".."  # by the first worker, and then by the sweep


def test_results_do_not_depend_on_the_number_of_cores(cli, lab, tmp_path, set_threads):
    (lab / "my_rule.py").write_text(SUMMING)
    found = []
    for cores in (1, 4):
        set_threads(cores)
        cli("-m", "-cd", str(lab), "aggregator=mine,median", "rounds=3", "engine=loop")
        found.append({summary["model_sha256"] for summary in summaries(tmp_path).values()})
        (tmp_path / "results").rename(tmp_path / str(cores))
    assert len(found[0]) == 2
    assert found[0] == found[1]


def test_cells_that_would_not_fit_together_take_turns(
    cli, mine, tmp_path, monkeypatch, set_threads
):
    set_threads(2)
    monkeypatch.setattr(pool, "_WORKER_BYTES", 1)
    monkeypatch.setattr(pool, "host_memory", lambda: 1e9)  # A process alone counts for 0.6e9.
    assert cli("-m", *mine, "rounds=20", "aggregator.tau=1,2")[0] == 0
    assert [number for _, number, *_ in played(tmp_path)] == [*range(1, 21)] * 2


def test_a_cell_that_ran_out_of_memory_in_company_is_tried_alone(cli, mine, tmp_path, monkeypatch):
    kills = iter(range(100))
    monkeypatch.setattr(pool, "_oom_kills", lambda: 2 * next(kills))
    (tmp_path / "kill1").touch()
    status, _, err = cli("-m", *mine, "rounds=2", "aggregator.tau=1,2", "hydra.launcher.n_jobs=2")
    assert [number for tau, number, *_ in played(tmp_path) if tau == 1] == [1, 2, 1, 2]
    assert status == 1
    assert "failed: aggregator.tau=1: its process ran out of memory" in err


def test_workers_start_afresh_where_they_cannot_be_forked(cli, mine, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    cli("-m", *mine, "rounds=1")
    monkeypatch.setattr(pool, "is_command", lambda: True)
    assert cli("-m", *mine, "rounds=1", "aggregator.tau=2")[0] == 0
    assert [process == os.getpid() for *_, process in played(tmp_path)] == [True, False]


@pytest.mark.parametrize(
    "launcher",
    [
        "hydra.launcher.n_jobs=2",
        "hydra/launcher=joblib hydra.launcher.n_jobs=2",
        "hydra/launcher=submitit_local hydra.sweeper.max_batch_size=2",
    ],
)
def test_a_killed_cell_is_recorded_and_the_others_go_on(cli, mine, tmp_path, launcher):
    arguments = ("-m", *mine, "rounds=3", "aggregator.tau=1,2,3", "checkpoint_seconds=0")
    (tmp_path / "kill1").touch()
    status, out, err = cli(*arguments, *launcher.split())
    (failed,) = (s for s in summaries(tmp_path).values() if s["status"] != "finished")
    assert (status, len(summaries(tmp_path))) == (1, 3)
    assert "1 failed" in out and "2 finished" in out
    assert f"failed: aggregator.tau=1: {failed['error']}" in err and "killed" in failed["error"]
    (tmp_path / "kill1").unlink()
    (tmp_path / "played").unlink()
    assert cli(*arguments)[0] == 0
    assert [line[:2] for line in played(tmp_path)] == [(1, 2), (1, 3)]


def test_slurm_is_asked_for_what_the_largest_cell_needs(monkeypatch):
    # 1,000 updates of 750,010 weights take 3 GB. With three times that for scratch work, and 0.6
    # for the process, it is 12.6 GB; and 15.75 with the margin.
    large = compose_config(["num_clients=1000", "model.hidden=[10000]"])
    assert gigabytes_for([compose_config([])]) == 4
    assert gigabytes_for([compose_config([]), large]) == 16
    monkeypatch.setattr("byzlab.runs.memory.host_memory", lambda: 2.9e9)  # as on a login node
    assert gigabytes_for([large]) >= 14


@pytest.mark.parametrize(("typed", "asked"), [((), "4GB"), (("hydra.launcher.mem_gb=7",), "7GB")])
def test_the_request_reaches_sbatch(cli, tmp_path, monkeypatch, typed, asked):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/submitted\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    status, _, err = cli("-m", *QUICK, "hydra/launcher=slurm", *typed)
    assert f"#SBATCH --mem={asked}\n" in (tmp_path / "submitted").read_text()
    assert f"--output={tmp_path}/results/.sweeps/" in (tmp_path / "submitted").read_text()
    assert status == 2 and "the launcher gave up" in err


def test_joblib_divides_cores_and_survives_a_failure(cli, mine, tmp_path, run, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    status, out, err = cli("-m", *mine, *launcher, "rounds=1", "aggregator.tau=0,1,2,3,4")
    monkeypatch.undo()
    assert status == 1
    assert "4 finished" in out
    assert "failed: aggregator.tau=0: ZeroDivisionError" in err
    assert {cores for _, _, cores, _ in played(tmp_path)} == {2}
    workers = {process for *_, process in played(tmp_path)}
    assert len(workers) <= 2
    assert os.getpid() not in workers
    assert run(*mine[2:], "rounds=1", "aggregator.tau=2", config_dir=mine[1]).reused


def test_joblibs_kept_workers_follow_the_working_folder(mine, tmp_path, monkeypatch):
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    monkeypatch.setattr(sys, "argv", ["byzlab", "-m", *mine, *launcher, "rounds=1", "seed=0,1"])
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        monkeypatch.chdir(folder)
        with pytest.raises(SystemExit):
            main()
        assert len(played(folder)) == 2


@pytest.mark.parametrize("name", ["byzlab", "joblib"])
def test_ctrl_c_stops_a_parallel_sweep_at_checkpoints(cli, mine, tmp_path, pytestconfig, name):
    arguments = ("-m", *mine, "rounds=3", "aggregator.tau=1,2,3")
    launcher = (f"hydra/launcher={name}", "hydra.launcher.n_jobs=2")
    (tmp_path / "hold").touch()
    process = subprocess.Popen(
        [sys.executable, pytestconfig.rootpath / "main.py", *arguments, *launcher],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    )
    try:
        wait_until(lambda: len(played(tmp_path)) == 4, process)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        if name == "joblib":
            wait_until(lambda: any(tmp_path.glob("results/.sweeps/*/cells/stop")), process)
        else:
            time.sleep(1)  # Its request to stop leaves no trace.
    finally:
        (tmp_path / "hold").unlink()
    out, err = process.communicate(timeout=240)
    if name == "joblib":  # Its tracker of semaphores may speak as a busy machine shuts it down.
        err = re.sub(r".*/loky/backend/resource_tracker.py.*\n.*warnings.warn.*\n", "", err)
    assert (process.returncode, err) == (130, "interrupted: the same command resumes it\n")
    assert "3 left to run" in out
    assert cli(*arguments)[0] == 0
    rounds = sorted((tau, number) for tau, number, *_ in played(tmp_path))
    assert rounds == [(tau, number) for tau in (1, 2, 3) for number in (1, 2, 3)]


def test_a_pre_empted_submitit_job_resumes(start_command, mine, tmp_path):
    (tmp_path / "hold").touch()
    launcher = ("hydra/launcher=submitit_local", "checkpoint_seconds=0")
    process = start_command("-m", *mine, "rounds=3", *launcher)
    try:
        wait_until(lambda: len(played(tmp_path)) == 2, process)
        os.kill(played(tmp_path)[0][-1], signal.SIGUSR2)  # what Slurm sends
        wait_until(lambda: len(played(tmp_path)) == 3, process)
    finally:
        (tmp_path / "hold").unlink()
    out, _ = process.communicate(timeout=240)
    ((folder, summary),) = summaries(tmp_path).items()
    logged = (folder / "rounds.jsonl").read_text().splitlines()
    assert (process.returncode, summary["status"]) == (0, "finished")
    assert "1 finished" in out
    assert [number for _, number, *_ in played(tmp_path)] == [1, 2, 2, 3]
    assert [json.loads(line)["round"] for line in logged] == [1, 2, 3]


def test_the_slurm_launcher_requeues_a_job_that_runs_out_of_time():
    launcher = Composer(["hydra/launcher=slurm"], None).hydra_settings().launcher
    assert launcher["_target_"].endswith("SlurmLauncher")
    assert launcher.max_num_timeout > 0


def test_an_experiment_can_choose_its_launcher(lab):
    (lab / "experiment").mkdir()
    (lab / "experiment" / "far.yaml").write_text(
        "# @package _global_\ndefaults: [{override /hydra/launcher: slurm}]"
    )
    launcher = Composer(["experiment=far"], lab).hydra_settings().launcher
    assert launcher["_target_"].endswith("SlurmLauncher")


def test_a_plug_in_launcher_gives_the_results_of_a_local_sweep(cli, lab, tmp_path, set_threads):
    (lab / "my_rule.py").write_text(SUMMING)
    set_threads(4)
    found = []
    for launcher in ([], ["hydra/launcher=submitit_local", "hydra.launcher.cpus_per_task=4"]):
        cli("-m", "-cd", str(lab), "aggregator=mine", "rounds=3", *launcher)
        found += [summary["model_sha256"] for summary in summaries(tmp_path).values()]
        (tmp_path / "results").rename(tmp_path / str(len(found)))
    local, launched = found
    assert local == launched


def test_a_kept_worker_carries_nothing_from_cell_to_cell(cli, lab, tmp_path):
    (lab / "my_counter.py").write_text(COUNTING)  # The workers may hold another test's my_rule.
    (lab / "aggregator" / "mine.yaml").write_text("_target_: my_counter.Mine\n")
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    cli("-m", "-cd", str(lab), "aggregator=mine", *QUICK, "seed=0,1,2", *launcher)
    rows = [json.loads((folder / "rounds.jsonl").read_text()) for folder in summaries(tmp_path)]
    assert [row["defence"]["calls"] for row in rows] == [1, 1, 1]


def test_a_job_that_dies_once_is_handed_over_again(start_command, mine, tmp_path):
    (tmp_path / "hold").touch()
    launcher = ("hydra/launcher=submitit_local", "checkpoint_seconds=0")
    process = start_command("-m", *mine, "rounds=3", *launcher)
    try:
        wait_until(lambda: len(played(tmp_path)) == 2, process)
        os.kill(played(tmp_path)[0][-1], signal.SIGKILL)  # as when its node is lost
        wait_until(lambda: len(played(tmp_path)) == 3, process)
    finally:
        (tmp_path / "hold").unlink()
    assert "1 finished" in process.communicate(timeout=240)[0]
    assert [number for _, number, *_ in played(tmp_path)] == [1, 2, 2, 3]


def test_a_machine_without_the_shared_folder_says_so(tmp_path):
    job = Job(Mailbox(tmp_path / "results"), tmp_path, [], None, 1)
    with pytest.raises(InputError, match=r"has no \S+results: .* must share results_dir"):
        job(None)
