import pytest

from byzlab import InputError
from byzlab.config.composition import Composer, compose_config
from byzlab.config.hydra_errors import plain_errors

PAPER = """\
# @package _global_
experiment:
  cases:
    defence:
      - { aggregator: krum, aggregator.power: 4 }
      - aggregator: median
        pre: none,nnm
hydra:
  sweeper:
    params:
      seed: 0,1
"""

BESIDE = """\
# @package _global_
experiment:
  baselines:
    - { aggregator: "mean,centered_clipping", pre: none }
"""

ALPHAS = """\
# @package _global_
defaults:
  - override /partition: dirichlet
hydra:
  sweeper:
    params:
      partition.alpha: 0.1,1
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "experiment").mkdir()
    for name, text in {"paper": PAPER, "beside": BESIDE, "alphas": ALPHAS}.items():
        (tmp_path / "experiment" / f"{name}.yaml").write_text(text)
    return tmp_path


@pytest.fixture
def cells(folder):
    def lookup(config, key):
        for part in key.split("."):
            config = config.get(part)
        return config

    def cells(command, keys):
        with plain_errors():
            swept = Composer(command.split(), folder).sweep()
        return [tuple(lookup(cell.config, key) for key in keys.split()) for cell in swept]

    return cells


DEFENCE = "aggregator.name aggregator.power pre.name seed"


def test_cases_multiply_with_params(cells):
    defences = [("krum", 4, "none"), ("median", None, "none"), ("median", None, "nnm")]
    assert cells("experiment=paper", DEFENCE) == [(*d, seed) for seed in (0, 1) for d in defences]


def test_typing_the_first_key_picks_its_case_with_its_parameters(cells):
    assert cells("experiment=paper aggregator=krum seed=7", DEFENCE) == [("krum", 4, "none", 7)]


def test_a_value_that_no_case_has_replaces_the_axis(cells):
    expected = [("multi_krum", 2, "none", 7)]
    assert cells("experiment=paper aggregator=multi_krum seed=7", DEFENCE) == expected


def test_typing_another_key_sets_it_in_every_case_and_repeats_go(cells):
    expected = [("krum", 4, "nnm", 0), ("median", None, "nnm", 0)]
    assert cells("experiment=paper pre=nnm seed=0", DEFENCE) == expected


def test_a_single_run_is_the_same_config_as_its_cell(folder):
    overrides = ["experiment=paper", "aggregator=krum", "seed=1"]
    single = compose_config(overrides, folder)
    assert single["aggregator"]["power"] == 4
    assert single == Composer(overrides, folder).sweep()[0].config
    assert "cases" not in single["experiment"]


def test_baselines_run_beside_the_typed_choice_without_its_parameters(cells):
    command = "experiment=beside aggregator=centered_clipping aggregator.tau=3 pre=nnm rounds=2"
    assert cells(command, "aggregator.name aggregator.tau pre.name rounds") == [
        ("centered_clipping", 3, "nnm", 2),
        ("mean", None, "none", 2),
        ("centered_clipping", 10, "none", 2),
    ]


def test_a_parameter_goes_only_to_the_options_that_have_it(cells):
    command = "aggregator=median,centered_clipping aggregator.tau=1,2"
    expected = [("median", None), ("centered_clipping", 1), ("centered_clipping", 2)]
    assert cells(command, "aggregator.name aggregator.tau") == expected


def test_a_nested_parameter_goes_only_to_the_options_that_have_it(cells):
    assert cells("pre=none,clip pre.clip.bound=1,3", "pre.name") == [("none",), *[("clip",)] * 2]
    replaced = "experiment=ios_castles aggregator=mean pre=none attack=ipm"
    assert cells(replaced, "pre.name") == [("none",)]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pre=nnm pre.clip.bound=1", "pre.clip needs pre=clip"),
        ("lcal.lr=1", "mean 'local'"),
        ("aggregator=flcert aggregator.base.root_size=9", "name:NAME,root_size:VALUE"),
    ],
)
def test_a_missing_section_is_named(cells, command, message):
    with pytest.raises(InputError, match=message):
        cells(command, "seed")


def test_an_experiments_parameter_goes_with_the_option_it_was_for(cells):
    assert cells("experiment=alphas partition=iid", "partition.name") == [("iid",)]


def test_experiments_can_themselves_be_swept(cells):
    assert len(cells("experiment=paper,alphas", "seed")) == 6 + 2


def test_glob_sees_the_users_options(cells):
    assert cells("experiment=glob(alph*)", "partition.alpha") == [(0.1,), (1,)]


def test_the_time_is_the_same_in_every_cell(cells):
    first, second = cells("seed=0,1 results_dir=${now:%S_%f}", "results_dir")
    assert first == second


def test_values_interpolate_from_the_cell_and_from_hydra(cells):
    command = "seed=3,4 rounds=${seed} results_dir=${hydra:runtime.choices.aggregator}"
    assert cells(command, "rounds results_dir") == [(3, "mean"), (4, "mean")]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("aggregator=median,centered_clipping aggregator.tua=1", "aggregator.tua"),
        ("aggregator=mean,krun", "did you mean 'krum'"),
        ("local.lr=interval(0,1)", "not a list of values"),
        ("attack=glob(nothing*)", "gives no values"),
        ("experiment=beside experiment.baselines=[mean]", "list of mappings"),
    ],
)
def test_a_bad_sweep_is_refused_whole(cells, command, message):
    with pytest.raises(InputError, match=message):
        cells(command, "seed")


def test_a_users_file_wins_with_a_message(folder, caplog):
    (folder / "aggregator").mkdir()
    (folder / "aggregator" / "krum.yaml").write_text("_target_: mine.Krum\n")
    compose_config([], folder)
    (warning,) = caplog.messages
    assert "krum.yaml is used in place of byzlab's" in warning
    assert compose_config(["aggregator=krum"], folder)["aggregator"]["_target_"] == "mine.Krum"
