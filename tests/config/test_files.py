"""YAML files and overrides as users really write them."""

import shlex

import pytest

from byzlab import InputError
from byzlab.config.composition import Composer, compose_config

BODY = "defaults:\n  - override /aggregator: krum\nrounds: 7\n"
HEADER = "# @package _global_\n"
PUBLISHED = """
rounds: 7
experiment:
  cases:
    rule:
      - { aggregator: centered_clipping, aggregator.iterations: 3 }
      - { aggregator: geometric_median, aggregator.iterations: 8 }
  report:
    tolerance: { absolute: 100 }
    published:
      source: a paper
      cells: [{ where: { aggregator: centered_clipping }, value: 50 }]
hydra:
  sweeper:
    params:
      partition: iid,sorted
"""


@pytest.fixture
def composed(tmp_path):
    def composed(text, *overrides, file="experiment/mine.yaml"):
        (path := tmp_path / file).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return compose_config([f"{path.parent.name}={path.stem}", *overrides], tmp_path)

    return composed


@pytest.mark.parametrize(
    "top", ["", f"---\n{HEADER}", f"# My paper\n\n{HEADER}", f"\ufeff{HEADER}", f"--- {HEADER}"]
)
def test_an_experiment_applies_whatever_stands_at_its_top(composed, top):
    config = composed((top + BODY).replace("\n", "\r\n"))
    assert (config["rounds"], config["aggregator"]["name"]) == (7, "krum")


def test_an_experiment_of_cases_alone_needs_no_header(composed):
    assert composed("cases:\n  length:\n    - rounds: 7\n")["rounds"] == 7


BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)
)
CHAIN = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(400))
REFUSED = {
    "above the first setting": BODY + HEADER,
    "rounds belongs at the top": HEADER + "experiment:\n  rounds: 7\n",
    "did you mean 'experiment.cases'": HEADER + "experiment:\n  case: {}\n",
    "list `- override /pre: nnm` under": "pre: nnm\n",
    "it is empty": HEADER,
    "not a list": "- rounds: 7\n",
    "mine.yaml: .*duplicate key": "rounds: 7\nrounds: 8\n",
    "mine.yaml: .*nest": "a: " + "[" * 100_000 + "]" * 100_000,
    "nested more than 32": CHAIN,
    "more than 200,000 values": BOMB,
    "contains itself": "a: &a [*a]\n",
    "larger than 4 MiB": "#" * 5_000_000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_would_mislead_or_overflow_is_refused(composed, message):
    with pytest.raises(InputError, match=message):
        composed(REFUSED[message])


def test_a_users_option_stays_theirs_when_byzlab_comes_to_ship_its_name(composed):
    config = composed("_target_: mine.Mine\n", file="algorithm/scaffold.yaml")
    assert config["algorithm"] == {"_target_": "mine.Mine", "name": "scaffold"}


@pytest.mark.parametrize("value", ["a,b", "run (1)", "résultats", "x[1", "it's", 'a=b "é"'])
def test_the_hint_to_quote_is_a_command_that_works(value):
    with pytest.raises(InputError, match="quote it twice") as refusal:
        compose_config([f"results_dir={value}"])
    typed = shlex.split(str(refusal.value).partition("as in ")[2])
    assert compose_config(typed)["results_dir"] == value


def test_hydras_folders_are_pinned_whether_typed_or_in_a_file(composed, tmp_path, caplog):
    composed("hydra:\n  job:\n    chdir: true\n")
    hydra = Composer(["experiment=mine", "hydra.sweep.subdir=x"], tmp_path).hydra_settings()
    assert (hydra.job.chdir, hydra.sweep.subdir) == (None, ".")
    assert sorted(m.split()[0] for m in caplog.messages) == [
        "hydra.job.chdir",
        "hydra.sweep.subdir",
    ]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("seed=9 engine=loop results_dir=x rounds=7 partition=sorted", []),
        ("aggregator=geometric_median", []),
        ("rounds=2 model=logreg", ["rounds=2 (published: 7)", "model=logreg (published: mlp)"]),
        ("partition=dirichlet", ["partition=dirichlet (published: iid)"]),
        (
            "aggregator=geometric_median aggregator.iterations=3",
            ["aggregator.iterations=3 (published: 8)"],
        ),
    ],
)
def test_departures_from_a_published_setup(composed, typed, expected):
    assert composed(PUBLISHED, *typed.split())["experiment"]["departures"] == expected


@pytest.mark.parametrize(("rounds", "verdict"), [(7, "| match |"), (2, "| other set-up |")])
def test_a_departure_withholds_the_verdict(composed, run, tmp_path, rounds, verdict):
    from byzlab.cli.report import main

    composed(PUBLISHED)
    result = run("experiment=mine", f"rounds={rounds}", config_dir=tmp_path)
    main([str(result.path), "--figures", "none"])
    assert verdict in (result.path / "report" / "mine-published.md").read_text()
