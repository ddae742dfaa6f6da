import re
from statistics import fmean

import pytest
import yaml

from tests.runs.sweeping import QUICK, played, summaries

pytestmark = pytest.mark.slow

OPTUNA = ("-m", "hydra/sweeper=optuna", "model=logreg", "rounds=2")

CALLBACK = """\
from hydra.experimental.callback import Callback

class Notes(Callback):
    def note(self, *words):
        with open("notes", "a") as file:
            print(*words, file=file)

    def on_multirun_start(self, config, **_): self.note("sweep", config.rounds)
    def on_multirun_end(self, config, **_): self.note("swept")
    def on_run_start(self, config, **_): self.note("run", config.rounds)
    def on_run_end(self, config, **_): self.note("ran")

    def on_job_start(self, config, *, task_function, **_):
        self.note("start", config.hydra.job.num, config.aggregator.tau)

    def on_job_end(self, config, job_return, **_):
        import os
        is_stored = os.path.exists(config.hydra.runtime.output_dir + "/summary.json")
        self.note("end", job_return.status.name, is_stored)
"""

# As Hydra's documentation has a sweeper written, knowing nothing of byzlab.
PLUG_IN = """\
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper

node = {"_target_": "hydra_plugins.my_halving.Halving"}
ConfigStore.instance().store(group="hydra/sweeper", name="halving", node=node)

class Halving(Sweeper):
    def setup(self, *, hydra_context, task_function, config):
        self.config, self.hydra_context = config, hydra_context
        self.launcher = Plugins.instance().instantiate_launcher(
            config=config, hydra_context=hydra_context, task_function=task_function
        )

    def sweep(self, arguments):
        for number, lr in enumerate((0.2, 0.1, 0.2)):
            batch = [[*arguments, f"local.lr={lr}"]]
            self.validate_batch_is_legal(batch)
            (returned,) = self.launcher.launch(batch, initial_job_idx=number)
            print("got", returned.cfg.local.lr, float(returned.return_value))
"""


def stored(tmp_path):
    found = summaries(tmp_path).items()
    return [(yaml.safe_load((path / "config.yaml").read_text()), s) for path, s in found]


@pytest.mark.parametrize("launcher", ["basic", "byzlab", "joblib"])
def test_callbacks_hear_of_the_sweep_and_of_each_job(cli, lab, mine, tmp_path, launcher):
    (lab / "my_notes.py").write_text(CALLBACK)
    in_turn = ["hydra.launcher.n_jobs=1"] * (launcher != "basic")
    notes = ("+hydra.callbacks.notes._target_=my_notes.Notes", f"hydra/launcher={launcher}")
    cli("-m", *mine, "rounds=1", "aggregator.tau=0,2", *notes, *in_turn)
    assert (tmp_path / "notes").read_text().splitlines() == [
        *("sweep 1", "start 0 0", "end FAILED True", "start 1 2", "end COMPLETED True", "swept")
    ]


def test_callbacks_hear_of_a_single_run(cli, lab, mine, tmp_path):
    (lab / "my_notes.py").write_text(CALLBACK)
    assert cli(*mine, "rounds=1", "+hydra.callbacks.notes._target_=my_notes.Notes")[0] == 0
    assert (tmp_path / "notes").read_text() == "run 1\nstart 0 1\nend COMPLETED True\nran\n"


def test_a_plug_in_sweeper_gets_validation_scores(command, tmp_path, monkeypatch, pytestconfig):
    (tmp_path / "site" / "hydra_plugins").mkdir(parents=True)
    (tmp_path / "site" / "hydra_plugins" / "my_halving.py").write_text(PLUG_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    ended = command("-m", "hydra/sweeper=halving", *QUICK, "evaluation.validation=0.2")
    scores = {c["local"]["lr"]: s["validation_accuracy"] for c, s in stored(tmp_path)}
    assert ended.returncode == 0, ended.stderr
    assert re.findall("got (.*)", ended.stdout) == [f"{x} {scores[x]}" for x in (0.2, 0.1, 0.2)]
    assert ended.stdout.count("(stored)") == 1
    refused = command("-m", "hydra/sweeper=halving", *QUICK)
    assert refused.returncode == 2 and "set evaluation.validation" in refused.stderr


def test_tuning_takes_the_worst_attack_and_the_mean_seed_on_validation_data(cli, tmp_path):
    space = ("aggregator=centered_clipping", "aggregator.tau=tag(log,interval(0.01,10))")
    grid = ("attack=none,sign_flip", "num_byzantine=6", "seed=0,1", "hydra.sweeper.n_trials=3")
    status, out, _ = cli(*OPTUNA, *space, *grid)
    scores = {}
    for config, summary in stored(tmp_path):
        by_attack = scores.setdefault(config["aggregator"]["tau"], {})
        by_attack.setdefault(config["attack"]["name"], []).append(summary["validation_accuracy"])
    worst = {tau: min(map(fmean, found.values())) for tau, found in scores.items()}
    best = max(worst, key=worst.get)
    assert (status, len(worst), len(summaries(tmp_path))) == (0, 3, 12)
    assert f"best validation accuracy {worst[best]:.2%}: aggregator.tau={best}\n" in out


def test_tuning_resumes_from_the_stored_runs(cli, mine, tmp_path):
    arguments = (*OPTUNA, *mine, "aggregator.tau=int(interval(1,1000))")
    first = cli(*arguments, "hydra.sweeper.n_trials=2")[1]
    second = cli(*arguments, "hydra.sweeper.n_trials=4")[1]
    assert second.replace("/4", "/2").splitlines()[:2] == first.splitlines()[:2]
    assert len(played(tmp_path)) == 4 * 2


def test_a_trial_that_cannot_run_is_never_the_best(cli):
    space = ("aggregator=krum,centered_clipping", "aggregator.tau=1,2", "num_byzantine=9")
    status, out, err = cli(*OPTUNA, *space, "hydra.sweeper.n_trials=6")
    assert status == 0
    assert "illegal: aggregator=krum" in err
    assert "aggregator=centered_clipping" in out.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seed=0,1", "there is nothing to tune"),
        ("local.lrr=interval(0,1)", "did you mean 'local.lr'"),
        ("local.lr=tag(log,interval(0,1))", "a start above 0"),
        ("local.lr=interval(0,1) evaluation.validation=0", "never sees the test set"),
        ("local.lr=interval(0,1) hydra.sweeper.direction=minimize", "must be maximize"),
    ],
)
def test_tuning_refuses(cli, line, message):
    status, _, err = cli(*OPTUNA, *line.split())
    assert status == 2 and message in err


@pytest.mark.parametrize("sampler", ["GridSampler", "BruteForceSampler"])
def test_a_sampler_that_tries_everything_stops_when_it_has(sampler, cli, tmp_path):
    chosen = f"hydra.sweeper.sampler._target_=optuna.samplers.{sampler}"
    status, out, _ = cli(*OPTUNA, chosen, "local.lr=1e-6,0.5,1e-5", "hydra/launcher=basic")
    assert status == 0 and out.splitlines()[-1].endswith("local.lr=0.5")
    assert len(summaries(tmp_path)) == 3


def test_the_best_line_has_only_the_parameters_of_the_option_that_won(cli):
    space = "aggregator=centered_clipping,median", "aggregator.tau=interval(0.0001,0.001)"
    _, out, _ = cli(*OPTUNA, "hydra.sweeper.n_trials=4", *space, "hydra/launcher=basic")
    assert out.splitlines()[-1].endswith(": aggregator=median")


def test_tuning_keeps_overrides_that_share_a_group_but_not_a_package(cli, tmp_path):
    wrapped = "aggregator=gas", "aggregator.groups=2", "+aggregator@aggregator.base=median"
    assert cli(*OPTUNA, "hydra.sweeper.n_trials=1", *wrapped, "local.lr=0.1,0.2")[0] == 0
    (folder,) = summaries(tmp_path)
    rule = yaml.safe_load((folder / "config.yaml").read_text())["aggregator"]
    assert rule["_target_"].endswith(".GradientSplitting") and rule["base"]["_target_"].endswith(
        ".Median"
    )
