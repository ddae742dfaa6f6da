"""Finding one's way: --help, list, show and new."""

import runpy
import shlex
import sys

import pytest

import byzlab
from byzlab.cli.catalogue import options_of
from byzlab.cli.main import main
from byzlab.cli.subcommands import SUBCOMMANDS
from byzlab.config.settings import decisive
from byzlab.report.commands import overrides_of


@pytest.fixture
def says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def says(*arguments):
        monkeypatch.setattr(sys, "argv", ["byzlab", *map(str, arguments)])
        main()
        return capsys.readouterr().out

    return says


def test_help_fits_a_screen_and_names_the_subcommands(says):
    lines = says("--help").splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert all(any(line.startswith(f"  byzlab {name} ") for line in lines) for name in SUBCOMMANDS)


@pytest.mark.parametrize(
    ("group", "name", "source", "conditions"),
    [
        ("aggregator", "krum", "Blanchard et al., NeurIPS 2017", "needs n >= 2f + 3"),
        ("aggregator", "median", "Yin et al., ICML 2018", "needs n > 2f"),
        ("aggregator", "oracle", "", ""),
        ("attack", "ipm", "Xie, Koyejo and Gupta, UAI 2019", "sees all updates"),
        ("attack", "chameleon", "Dai and Li, ICML 2023", "sees own data"),
        ("attack", "cerberus", "Lyu et al., AAAI 2023", "sees colluders"),
        ("attack", "nonfinite", "", "sees own data"),  # Its module cites a paper for other classes.
    ],
)
def test_an_option_has_its_paper_and_conditions(group, name, source, conditions):
    (option,) = (option for option in options_of(group) if option.name == name)
    assert (option.source, option.conditions) == (source, conditions) and option.purpose


def test_list(says):
    assert "multi_krum" in says("list")
    (line,) = (line for line in says("list", "defences").splitlines() if line.startswith("bulyan"))
    assert "ICML 2018" in line and "n >= 4f + 3" in line


@pytest.mark.parametrize(
    ("kind", "group"), [("defence", "aggregator"), ("attack", "attack"), ("objective", "objective")]
)
def test_what_new_writes_runs_and_passes_its_tests(says, lab, run, kind, group):
    printed = says("new", kind, f"my_{kind}", "--config-dir", lab)
    tests = runpy.run_path(lab / f"test_my_{kind}.py")
    assert len([test() for name, test in tests.items() if name.startswith("test_")]) >= 1
    overrides = shlex.split(printed.partition("Run it:")[2].splitlines()[0])[3:]
    assert run(*overrides, "rounds=2", config_dir=lab).config[group]["name"] == f"my_{kind}"
    assert f"\nmy_{kind} " in says("list", group, "--config-dir", lab)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("new defence krum", "byzlab ships aggregator=krum"),
        ("new defence random", "already has a module"),
        ("new attack ../x", "can't name a module"),
        ("list agregator", "did you mean 'aggregator'"),
        ("repot", "did you mean 'report'"),
        ("show nowhere", "not a run's folder"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(cli, tmp_path, arguments, message):
    status, _, err = cli(*arguments.split())
    assert status == 2 and message in err and not list(tmp_path.iterdir())


def test_new_overwrites_nothing(cli, lab):
    assert "exists already" in cli("new", "defence", "mine", "--config-dir", str(lab))[2]
    assert [path.name for path in lab.rglob("*.*")] == ["mine.yaml"]


def test_show_gives_results_warnings_and_a_command_for_the_same_run(says, run):
    result = run("aggregator=krum", "attack=alie", "num_byzantine=2", "f=1", "rounds=2")
    facts = dict(line.split("  ", 1) for line in says("show", result.path).splitlines())
    assert facts["Test accuracy (%)"].strip() == f"{100 * result.summary['accuracy']:.1f}"
    assert "in 2 of 2 rounds the attackers outnumbered f" in facts["Warnings"]
    assert (
        facts["Repeat"].strip() == "byzlab aggregator=krum attack=alie rounds=2 num_byzantine=2 f=1"
    )
    result.path.joinpath("summary.json").unlink()
    assert "running or interrupted, after 2 rounds" in says("show", result.path)


@pytest.mark.parametrize(
    "overrides",
    [
        "pre=[clip,nnm] pre.clip.bound=1e-5 aggregator=median server=fedadam model.hidden=[8,4]",
        "experiment=demo attack=sign_flip +local.optimizer={_target_:torch.optim.Adam}",
        "scenario=mudhog_exp1 scenario.level=1 attack@scenario.noise=gaussian",
        "scenario=custom +attack@scenario.a=ipm +scenario.a.ids=[1,2]",
        "attack=pgd attack/sending=scaled num_byzantine=2 objective=classification",
        "objective=regression instructions=table +instructions.clients={0-3:{lr:0.5}}",
        "aggregator=mine aggregator.weighting=uniform",
    ],
)
@pytest.mark.slow
def test_the_command_gives_the_same_settings(lab, overrides):
    (lab / "aggregator" / "mine.yaml").write_text(
        "_target_: aggregators.mean.Mean\nweighting: auto"
    )
    config = byzlab.build(overrides.split(), lab).config
    assert decisive(byzlab.build(overrides_of(config), lab).config) == decisive(config)


def test_rounds_load_as_a_frame_and_a_result_shows_itself(run):
    results = [
        run("rounds=2", "attack=alie", "num_byzantine=2", f"local.lr={lr}") for lr in (0.1, 1)
    ]
    frame = byzlab.load(results[0].path.parent, rounds=True).set_index(["local.lr", "round"])
    assert frame.accuracy[1, 2] == results[1].summary["accuracy"] and len(frame) == 4
    assert set(frame.attack) == {"alie"} and "z" in frame.round_attack[1, 2]
    assert "<th>accuracy</th>" in results[0]._repr_html_() and len(repr(results[0])) < 250
