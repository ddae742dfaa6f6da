import pytest
import yaml

from byzlab import InputError
from byzlab.config.case_names import names_in
from byzlab.config.composition import Composer, compose_config
from byzlab.config.settings import settings_hash

CLIPPING = {"aggregator": "centered_clipping"}
ABLATION = [
    {"name": "Full", **CLIPPING},
    {"name": "w/o clipping", **CLIPPING, "aggregator.tau": 1000},
    {"aggregator": "median"},
]


@pytest.fixture
def sweep(tmp_path):
    def sweep(cases, *typed, **more):
        (tmp_path / "experiment").mkdir(exist_ok=True)
        name = f"e{len(list((tmp_path / 'experiment').iterdir()))}"
        text = yaml.safe_dump({"experiment": {"cases": {"own": cases}, **more}}, sort_keys=False)
        (tmp_path / "experiment" / f"{name}.yaml").write_text(f"# @package _global_\n{text}")
        return [cell.config for cell in Composer([f"experiment={name}", *typed], tmp_path).sweep()]

    return sweep


def names(configs):
    return [" & ".join(case.name for case in names_in(config)) for config in configs]


def test_a_name_is_stored_and_leaves_the_hash_alone(sweep):
    named = sweep(ABLATION)
    bare = sweep([{k: v for k, v in case.items() if k != "name"} for case in ABLATION])
    assert names(named) == ["Full", "w/o clipping", ""]
    assert list(map(settings_hash, named)) == list(map(settings_hash, bare))


@pytest.mark.parametrize("name", ["a, b", "${seed}", "???", "[x]=y 'z\"", r"50% \of $x$"])
def test_a_name_is_neither_swept_nor_interpolated(sweep, name):
    assert names(sweep([{"name": name, **CLIPPING}])) == [name]


def test_the_first_key_after_the_name_selects(sweep, tmp_path):
    assert names(sweep(ABLATION, "aggregator=centered_clipping")) == ["Full", "w/o clipping"]
    assert names([compose_config(["experiment=e0"], tmp_path)]) == ["Full"]


@pytest.mark.parametrize(("tau", "expected"), [(3, ""), (10.0, "Full"), (1000, "w/o clipping")])
def test_an_override_of_what_is_ablated_takes_untrue_names_away(sweep, tau, expected):
    assert names(sweep(ABLATION[:2], f"aggregator.tau={tau}")) == [expected]


def test_a_rule_without_the_parameter_takes_no_name(sweep):
    cases = [{"name": "Full"}, {"name": "Loose", "aggregator.tau": 1000}]
    configs = sweep(cases, "aggregator=centered_clipping,median")
    assert names(configs) == ["Full", "Loose", ""]


def test_an_attack_without_attackers_takes_no_name(sweep):
    configs = sweep([{"name": "Flip", "attack": "sign_flip"}], "num_byzantine=0,2")
    assert names(configs) == ["", "Flip"]


def test_a_baseline_has_its_own_name_and_its_attacks(sweep):
    baselines = [{"name": "Median", "aggregator": "median"}]
    configs = sweep([{"name": "Flip", "attack": "sign_flip"}], baselines=baselines)
    assert names(configs) == ["Flip", "Flip & Median"]


def test_two_names_for_one_run_are_refused(sweep):
    with pytest.raises(InputError, match="'Full' and 'Same' give the same run"):
        sweep([ABLATION[0], {"name": "Same", **CLIPPING, "aggregator.tau": 10.0}])


@pytest.mark.parametrize("name", [False, 1.10, " ", None, ["a"]])
def test_a_name_must_be_text(sweep, name):
    with pytest.raises(InputError, match=r"experiment\.cases\.own: a case's name must be text"):
        sweep([{"name": name, **CLIPPING}])
