"""Code that was written for no framework, named by `_target_`."""

import sys
import textwrap

import pytest
import torch

import byzlab
from aggregators.defence import from_config
from byzlab import InputError

ROWS = torch.tensor([[9.0, 0], [1, 7], [2, 3], [4, 1], [3, 5]])
TRIMMED = [3, 3]  # with f = 1


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Write `mine.py`, in a folder that also makes its `rule` an aggregator and an attack."""

    def mine(source):
        (tmp_path / "mine.py").write_text("import numpy as np, torch\n" + textwrap.dedent(source))
        sys.modules.pop("mine", None)
        return {"config_dir": tmp_path}

    for group in ("aggregator", "attack"):
        (tmp_path / group).mkdir()
        (tmp_path / group / "mine.yaml").write_text("_target_: mine.rule\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield mine
    sys.modules.pop("mine", None)


def defence(f=1, **node):
    return from_config({"_target_": "mine.rule", **node}, {}, f)


@pytest.mark.parametrize(
    "source",
    [
        "def rule(x, f): return x.sort(dim=0).values[f:-f].mean(dim=0)",
        "def rule(x, f): return np.mean(np.sort(x, axis=0)[f:-f], axis=0)",
        "def rule(x, f): return torch.stack(x).sort(0).values[f:-f].mean(0)",
        "def rule(x, f=0): return torch.from_numpy(x).sort(0).values[f:-f].mean(0)",
        # On a tensor these two would run, and sort nothing.
        "def rule(x, f): x.sort(axis=0); return x[f:-f].mean(0)",
        "def rule(x: np.ndarray, f): x.sort(0); return x[f:-f].mean(0)",
        "def rule(f): return lambda x: x.sort(0).values[f:-f].mean(0)",
        """
        class rule:
            def __init__(self, f): self.kept = slice(f, -f)
            def __call__(self, x): return x.sort(0).values[self.kept].mean(0)
        """,
        """
        class rule(torch.nn.Module):
            def forward(self, x, f): return x.sort(0).values[f:-f].mean(0)
        """,
    ],
)
def test_each_way_of_writing_the_trimmed_mean_gives_it(mine, source):
    mine(source)
    rows = ROWS.clone()
    answer = defence()(rows)
    assert answer.tolist() == TRIMMED and answer.dtype == torch.float32
    assert rows.equal(ROWS)


def test_the_yaml_gives_parameters_and_may_say_what_the_code_takes(mine):
    mine("def rule(x, scale: float = 1.0): return x.std(0) * scale")
    rows = torch.tensor([[0.0], [2]])
    assert defence(scale=3)(rows).item() == pytest.approx(3 * 2**0.5)
    assert defence(scale=3, takes="numpy")(rows).item() == 3
    with pytest.raises(InputError, match=r"did you mean 'aggregator\.scale'"):
        defence(scal=3).check(2, 0)


def test_f_may_go_by_another_name(mine):
    mine("def rule(x, n_byz=0, cut=0): return x[0] * 0 + n_byz + 10 * cut")
    assert defence(f=2, n_byz=None)(ROWS)[0] == 2  # as `n_byz: ${f}` gives it
    assert defence(f=2, f_as="cut", n_byz=1)(ROWS)[0] == 21
    with pytest.raises(InputError, match="has no parameter cot"):
        defence(f_as="cot")(ROWS)


def test_a_newcomers_slips_are_explained(mine, run, tmp_path, monkeypatch):
    own = mine("def rule(x, clip=True): return x[0]")
    with pytest.raises(InputError, match=r"type \+aggregator.clip=VALUE"):
        run("aggregator=mine", "aggregator.clip=false", **own)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"add --config-dir \.$"):
        run("aggregator=mine")


@pytest.mark.parametrize("node", [("numpy.median", "axis"), ("torch.mean", "dim")])
def test_a_library_function_serves(node):
    rule = from_config({"_target_": node[0], node[1]: 0}, {})
    assert rule(torch.tensor([[1.0], [2], [3]])).tolist() == [2]


def test_an_object_keeps_its_state_when_f_changes(mine):
    mine("""
        class rule:
            def __init__(self, f): self.twice, self.total = 2 * f, 0
            def __call__(self, x):
                self.total += 100
                return x[0] * 0 + self.total + self.twice
    """)
    rule, with_nan = defence(f=2), torch.cat([ROWS, torch.full((1, 2), torch.nan)])
    assert [rule(rows)[0].item() for rows in (ROWS, with_nan, ROWS)] == [104, 202, 304]


MOMENTUM = """
    class rule:
        def __init__(self): self.last = 0
        def __call__(self, x):
            self.last = 0.5 * self.last + np.median(x, axis=0)
            return self.last
"""


@pytest.mark.parametrize("roles", [("aggregator=mine", "attack=adaptive_ipm"), ("attack=mine",)])
def test_its_state_survives_rehearsals_forks_and_checkpoints(mine, resumes, roles):
    resumes(*roles, "num_byzantine=4", "rounds=4", after=2, **mine(MOMENTUM))


def test_a_function_as_the_attack_is_the_shipped_one(mine, run):
    own = mine("def rule(honest, f): return (-f * honest.mean(dim=0)).repeat(f, 1)")
    given = "num_byzantine=2", "rounds=3"
    ours, theirs = run("attack=mine", *given, **own), run("attack=ipm", "attack.epsilon=2", *given)
    assert ours.summary["loss"] == pytest.approx(theirs.summary["loss"], rel=1e-5)
    assert ours.summary["attack_sees"] == "ALL_UPDATES"


def test_an_edit_gives_a_new_run(mine, run):
    given = "aggregator=mine", "rounds=1"
    first = run(*given, **mine("def rule(x): return x.mean(0)"))
    assert run(*given, **mine("def rule(x): return x.mean(0)  # the same")).reused
    assert run(*given, **mine("def rule(x): return x.mean(0) / 2")).path != first.path


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def rule(x): return x.mean()", "must return a"),
        ("def rule(x): return x.mean(0), None", "not tuple"),
        ("def rule(x): raise ValueError('its own complaint')", "its own complaint"),
        ("def rule(x, tau): return x[0]", "aggregator.tau has no default"),
        ("class rule:\n def aggregate(self, updates, context): ...", "must subclass"),
    ],
)
def test_a_fault_is_named(mine, source, cause):
    with pytest.raises(ValueError, match=cause):
        byzlab.build(["aggregator=mine"], **mine(source)).step()
