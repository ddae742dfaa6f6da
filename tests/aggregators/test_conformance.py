import subprocess
import sys

import numpy as np
import pytest
import torch

from aggregators import Aggregator, Defence, PreAggregator, check_defence, create, defence_checks
from aggregators.median import Median
from aggregators.pre.nnm import NearestNeighbourMixing
from byzlab.config.options import option_names

# Short warm-ups, so that a few rounds reach every branch.
PARAMETERS = {
    "oracle": {"malicious": [7]},
    "fldetector": {"window": 1, "warmup": 0},
    "fldetector_no_restart": {"window": 1, "warmup": 0},
    "deepsight": {"samples": 8, "seeds": 1},
    "backdoor_indicator": {"samples": 8, "epochs": 2, "lr": 0.5},
    "fedredefense": {"iterations": 2, "steps": 1, "threshold": 0.9},
    "masa": {"epochs": 1, "root_size": 20},
    "flare": {"root_size": 8},
    "snowball": {"warmup": 1, "epochs": 1, "tuning_epochs": 0, "hidden": 4, "step": 0.25},
    "mudhog": {"warmup": 1},
    "mudhog_released": {"warmup": 1},
}
SHIPPED = {name: create(name, **PARAMETERS.get(name, {})) for name in option_names("aggregator")}
SHIPPED |= {f"pre={name}": create("median", pre=name) for name in option_names("pre")}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.slow
def test_every_shipped_defence_passes(name):
    rule = SHIPPED[name].rule
    check_defence(SHIPPED[name], rounds=4 if rule.follows_clients else 2)
    assert "size_free" in rule.claims or "robust" not in rule.claims


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_defence_passes_on_a_gpu(name, cuda):
    check_defence(SHIPPED[name], device="cuda")


# By definition, one adds noise and the other reads no update.
@pytest.mark.parametrize("name", sorted({*option_names("aggregator")} - {"dp_fedavg", "root_only"}))
def test_zeros_give_zeros(name):
    defence = create(name, **PARAMETERS.get(name, {}) | ({"std": 0} if name == "weak_dp" else {}))
    defence = defence.of_one_group()
    for _ in range(4):
        assert not defence(torch.zeros(9, 3), root_delta=torch.ones(3)).any()


class Rule(Aggregator):
    """A rule written as one function of (self, rows, updates, f)."""

    def __init__(self, function, claims=()):
        self.function, self.claims = function, claims

    def aggregate(self, updates, context):
        return self.function(self, updates.deltas, updates, context.f)


def hidden_momentum(self, rows, updates, f):
    self.momentum = getattr(self, "momentum", 0) / 2 + rows.mean(dim=0)
    return self.momentum


def trust_by_row(self, rows, updates, f):
    norms = self.state.setdefault("norms", {})
    for row, delta in enumerate(rows):
        norms[row] = norms.get(row, 1) + float(delta.norm())
    return rows.new_tensor([1 / norms[row] for row in range(len(rows))]) @ rows


def sums_as_a_matrix(self, rows, updates, f):
    self.state["sums"] = self.state.get("sums", 0) + rows
    return self.state["sums"].mean(dim=0)


def keeps_a_view(self, rows, updates, f):
    self.state["last"] = rows[0]
    return rows.mean(dim=0)


def gram_medoid(self, rows, updates, f):
    squares = (rows**2).sum(dim=1)
    distances = (squares[:, None] + squares - 2 * rows @ rows.T).clamp(min=0)
    return rows[distances.sqrt().sum(dim=1).argmin()]


def cdist_medoid(self, rows, updates, f):
    return rows[torch.cdist(rows, rows).sum(dim=1).argmin()]


def sum_minus_extremes(self, rows, updates, f):
    extremes = rows.topk(f, dim=0).values.sum(0) + rows.topk(f, dim=0, largest=False).values.sum(0)
    return (rows.sum(dim=0) - extremes) / (len(rows) - 2 * f)


@pytest.mark.parametrize(
    ("function", "claims", "caught_by"),
    [
        (lambda s, rows, u, f: rows.clamp_(-0.1, 0.1).mean(0), (), "input_unchanged"),
        (keeps_a_view, (), "input_not_kept"),
        (lambda s, rows, u, f: rows.float().mean(0), (), "dtype_and_device"),
        (lambda s, rows, u, f: rows[torch.randperm(len(rows))[0]], (), "repeatable"),
        (lambda s, rows, u, f: rows[f], (), "too_many_attackers"),
        (lambda s, rows, u, f: rows.sort(0).values[f:-f].mean(0), (), "degenerate_rows"),
        (lambda s, rows, u, f: (rows / rows.norm(dim=1)[:, None]).mean(0), (), "degenerate_rows"),
        (lambda s, rows, u, f: rows[0] * (1 + u.ids.size) / 0, (), "nonfinite_rows"),
        (hidden_momentum, (), "resumes"),
        (sums_as_a_matrix, (), "partial_participation"),
        (trust_by_row, ("anonymous",), "keyed_by_id"),
        (lambda s, rows, u, f: rows[0], ("anonymous",), "anonymous"),
        (lambda s, rows, u, f: rows.mean(0), ("robust",), "robust"),
        (gram_medoid, ("robust",), "robust"),
        (sum_minus_extremes, ("robust",), "robust"),
        (gram_medoid, ("offset_free",), "offset_free-n16"),
        (cdist_medoid, ("offset_free",), "offset_free-n27"),
        (lambda s, rows, u, f: rows[np.argmax(u.sizes[1:]) + 1], ("size_free",), "size_free"),
        (lambda s, rows, u, f: rows.sum(0), ("unanimous",), "unanimous"),
    ],
)
def test_the_kit_catches_a_broken_rule(function, claims, caught_by):
    case = next(c for c in defence_checks(Rule(function, claims)) if f"-{caught_by}" in str(c))
    with pytest.raises(AssertionError, match=caught_by):
        case()


def test_one_call_lists_every_failure_and_the_claim_behind_it():
    rule = Rule(lambda s, rows, u, f: rows.sum(0), ("robust", "unanimous"))
    with pytest.raises(AssertionError, match=r"(?s)4 checks failed.*leave 'robust' out.*unanimous"):
        check_defence(rule)


def test_a_broken_pre_aggregator_is_caught():
    class Centre(PreAggregator):
        def transform(self, updates, context):
            updates.deltas.sub_(updates.deltas.mean(dim=0))
            return updates, None

    with pytest.raises(AssertionError, match=r"Centre\+Median-input_unchanged"):
        check_defence(Centre, rounds=2)


@pytest.mark.parametrize("given", ["median", Median, Median(), lambda: Defence(Median())])
def test_the_kit_takes_a_name_an_instance_or_a_factory(given):
    assert str(defence_checks(given)[0]) == "Median-input_unchanged-n16"


@pytest.mark.parametrize("case", defence_checks(NearestNeighbourMixing, rounds=2)[:3], ids=str)
def test_cases_parametrise(case):
    case()


def test_the_kit_refuses_what_it_cannot_check():
    with pytest.raises(ValueError, match="did you mean 'robust'"):
        check_defence(Rule(None, ["robst"]))
    with pytest.raises(ValueError, match="a name, a Defence"):
        check_defence(3)


@pytest.mark.slow
def test_importing_the_package_loads_no_rule_no_kit_and_no_sklearn():
    script = "import sys, aggregators; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    plain = [name.removeprefix("byzlab.") for name in loaded]
    ours = {name.split(".")[1] for name in plain if name.startswith("aggregators.")}
    assert ours == {"base", "defence", "kernels", "support"}
    assert "sklearn" not in loaded
