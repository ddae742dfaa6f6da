import re

import pytest
from hydra import compose, initialize_config_dir

from byzlab.config import layers
from byzlab.config.aliases import ROOT
from byzlab.config.composition import Composer, compose_config
from byzlab.config.options import option_names

FILES = {
    "aggregator/plain.yaml": "_target_: a.B\nsizes: [1, 2]\ninner: {x: 1, y: null}",
    "aggregator/child.yaml": "defaults: [plain, _self_]\nsizes: [3]\ninner: {y: {z: 2}}",
    "aggregator/keeps.yaml": "defaults: [plain, _self_]\nsizes: ???\ninner: null",
    "aggregator/wide.yaml": "# @package _global_\ndefaults: [{override /model: logreg}]\n"
    "rounds: 7\naggregator: {_target_: a.C, lr: '${local.lr}'}",
    "attack/early.yaml": "_target_: a.D\nstart: 4\nstop: 6",
    "attack/named.yaml": "_target_: a.E\nrule: ${hydra:runtime.choices.aggregator}",
    "experiment/paired.yaml": "# @package _global_\ndefaults: [{override /aggregator: child}]\n"
    "attack: {stop: 9}\naggregator: {inner: {x: 5}}",
    "hydra/launcher/cluster.yaml": "# @package _global_\ndevice: cuda\nhydra: {launcher: {a: 1}}",
}


@pytest.fixture
def lab(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "aggregator=plain,child,keeps,wide model=cnn",
        "aggregator=wide attack=early,named local.lr=0.5 attack.stop=null",
        "aggregator=plain aggregator.inner={y:3} aggregator.sizes=[]",
        "aggregator=plain +aggregator.new=1 ~aggregator.inner.x",
        "experiment=paired attack=early aggregator=child,krum",
        "hydra/launcher=cluster server=fedadam",
        "attack=rop,pgd pre=[clip,nnm] partition=natural server.lr=0.3",
        "experiment=mudhog_mnist aggregator=mudhog seed=0",
    ],
)
@pytest.mark.slow
def test_plain_merging_gives_what_hydra_does(lab, monkeypatch, line):
    def refuse(*_):
        raise layers.NotPlain

    quick = [repr(cell.config) for cell in Composer(line.split(), lab).sweep()]
    monkeypatch.setattr(layers.Layers, "compose", refuse)
    monkeypatch.setattr("byzlab.config.composition.with_value", refuse)
    assert quick == [repr(cell.config) for cell in Composer(line.split(), lab).sweep()]


def test_hydra_is_not_asked_about_each_plain_option(monkeypatch):
    composer, asked = Composer(["aggregator=glob(*)", "attack=alie,ipm"], None), []
    for name in ("load_configuration", "compute_defaults_list"):
        real = getattr(composer.loader, name)
        monkeypatch.setattr(composer.loader, name, lambda *a, f=real: asked.append(a) or f(*a))
    assert len(composer.sweep()) == 2 * len(option_names("aggregator"))
    assert len(asked) <= 1


def test_a_recalled_composition_keeps_nothing_of_an_earlier_run():
    first = compose_config(["aggregator=krum", "aggregator.power=4", "seed=3"])
    first["local"]["lr"] = -1
    second = compose_config(["aggregator=krum"])
    assert (second["aggregator"]["power"], second["seed"], second["local"]["lr"]) == (2, 0, 0.1)


def test_an_edited_file_is_composed_again(lab):
    assert compose_config(["aggregator=wide"], lab)["model"]["name"] == "logreg"
    file = lab / "aggregator" / "wide.yaml"
    file.write_text(file.read_text().replace("logreg", "cnn").replace("7", "8"))
    config = compose_config(["aggregator=wide"], lab)
    assert (config["model"]["name"], config["rounds"]) == ("cnn", 8)


def test_a_calling_hydra_app_keeps_its_own_configs(tmp_path):
    (tmp_path / "app.yaml").write_text("colour: red")
    with initialize_config_dir(str(tmp_path), job_name="theirs", version_base="1.3"):
        assert compose_config([])["rounds"] == 30
        config = compose("app", return_hydra_config=True)
    assert (config.colour, config.hydra.job.name) == ("red", "theirs")
    assert "byzlab" not in str([source.schema for source in config.hydra.runtime.config_sources])


def test_nothing_private_is_imported_from_hydra():
    private = re.compile(r"(from|import) (hydra|omegaconf)[\w.]*\._")
    assert not [path for path in ROOT.glob("byzlab/**/*.py") if private.search(path.read_text())]


@pytest.mark.parametrize(
    ("lines", "rounds"),
    [("rounds=5 ++rounds=7", 7), ("++rounds=7 rounds=5", 5), ("rounds=5 ~rounds +rounds=9", 9)],
)
def test_the_last_override_wins_whatever_its_prefix(lines, rounds):
    assert compose_config(lines.split())["rounds"] == rounds


def test_zero_attackers_in_a_sweep_is_the_clean_run():
    cells = Composer(["attack=ipm,alie", "attack.start=2", "num_byzantine=0,2"], None).sweep()
    found = sorted((cell.config["num_byzantine"], cell.config["attack"]["name"]) for cell in cells)
    assert found == [(0, "none"), (2, "alie"), (2, "ipm")]
