import json
import sys

import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

BAD_INPUT = [
    ("aggregator=krun", "unknown aggregator 'krun'; did you mean 'krum'?"),
    ("agregator=krum", "did you mean 'aggregator'?"),
    ("local.learning_rat=1", "unknown setting 'local.learning_rat'"),
    ("aggregator=krum aggregator.powre=4", "did you mean 'aggregator.power'?"),
    ("aggregator=krum +aggregator.powre=4", "did you mean 'aggregator.power'?"),
    ("partition.alpha=0.1", "partition.alpha needs partition=dirichlet or quantity"),
    ("pre=null", "did you mean 'none'?"),
    ("aggregator=3", "unknown aggregator '3'"),
    ("aggregator=krum f=9", "2f + 3"),
    ("attack=sign_flip num_byzantine=21", "21"),
    ("num_clients=5000", "training samples"),
    ("local.lr=-0.1", "local.lr"),
    ("device=cuda:99", "not available"),
    ("rounds", "cannot read 'rounds' as key=value"),
    ("seed=0,1", "add -m"),
    ("rounds=${nowhere}", "nowhere"),
    ("hydra/launcher=joblib", "add -m"),
    ("--config-dir nowhere", "does not exist"),
    ("-m aggregator=mean,krun", "did you mean 'krum'?"),
    ("-m seed=0,1 hydra/launcher=jobib", "did you mean 'joblib'?"),
    ("-m seed=0,1 hydra/launcher=joblib hydra.launcher.njobs=2", "n_jobs"),
    ("-m seed=0,1 hydra/launcher=joblib hydra.launcher.n_jobs=1,2", "one launcher"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD_INPUT)
def test_bad_input_gives_one_line_and_writes_nothing(cli, tmp_path, arguments, message):
    status, out, err = cli(*arguments.split())
    assert (status, out) == (2, "")
    (line,) = err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_bad_input_to_the_real_command(command, tmp_path):
    ended = command("aggregator=krum", "f=9")
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (2, "", 1)
    assert not list(tmp_path.iterdir())


def test_help_lists_groups_and_options(command, tmp_path):
    ended = command("aggregator=krum", "--help")
    groups = dict(line.partition(": ")[::2] for line in reversed(ended.stdout.splitlines()))
    assert ended.returncode == 0
    assert "multi_krum" in groups["aggregator"]
    assert "demo" in groups["experiment"]
    assert not list(tmp_path.iterdir())


def test_a_diverged_run_is_a_result(cli, tmp_path):
    status, out, _ = cli("attack=sign_flip", "attack.scale=1e30", "num_byzantine=4", "rounds=5")
    (summary,) = tmp_path.glob("results/*/summary.json")
    assert status == 0
    assert "10.00% (chance level)" in out
    assert json.loads(summary.read_text())["status"] == "diverged"


def test_flags_may_stand_between_overrides(cli):
    status, out, _ = cli("rounds=1", "-m", "seed=0,1")
    assert status == 0
    assert "2 finished" in out


def test_a_hydra_setting_without_effect_is_warned_of(cli, caplog):
    assert cli("rounds=1", "hydra.run.dir=elsewhere")[0] == 0
    assert "hydra.run.dir has no effect" in caplog.text


def test_a_missing_launcher_gives_the_install_command(cli, monkeypatch):
    Plugins.instance()
    monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], "submitit_slurm.yaml")
    status, _, err = cli("-m", "hydra/launcher=slurm")
    assert status == 2
    assert "pip install '.[slurm]'" in err


@pytest.mark.parametrize("flags", [[], ["-m"]])
@pytest.mark.parametrize("name", ["tensorboard", "wandb", "mlflow"])
def test_a_missing_tracker_gives_the_install_command(cli, monkeypatch, tmp_path, flags, name):
    monkeypatch.setitem(sys.modules, name, None)
    status, _, err = cli(*flags, f"{name}=true")
    assert status == 2
    assert f"pip install '.[{name}]'" in err
    assert not list(tmp_path.iterdir())
