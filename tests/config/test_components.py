from dataclasses import dataclass

import pytest

from byzlab import InputError
from byzlab.config.components import build, call
from byzlab.config.ranges import Positive


@dataclass
class Inner:
    rate: Positive


def part(inner: Inner, size: int = 1, rng=None, anything=None):
    return inner, size, rng, anything


def test_values_are_converted_and_offers_taken_by_name():
    nested = {"_target_": "fractions.Fraction", "numerator": 1, "denominator": 4}
    configured = {"inner": {"rate": 2}, "size": 3.0, "anything": nested}
    assert call(part, configured, "part", rng="r", unused=0) == (Inner(2.0), 3, "r", 0.25)


@pytest.mark.parametrize(
    ("configured", "message"),
    [
        ({"inner": {"rate": -1}}, "part.inner.rate should be greater than 0, not -1"),
        ({"inner": {"rate": float("nan")}}, "part.inner.rate should be"),
        ({"inner": {"rate": 1}, "size": 1.5}, "part.size should be a valid integer"),
        (
            {"inner": {"rate": 1}, "sise": 1},
            "unknown setting 'part.sise'; did you mean 'part.size'",
        ),
        ({}, "part.inner has no default"),
    ],
)
def test_errors_name_the_key(configured, message):
    with pytest.raises(InputError, match=message):
        call(part, configured, "part")


def test_a_missing_target_is_named():
    with pytest.raises(InputError, match=r"aggregator: cannot import no_such\.Rule"):
        build({"_target_": "no_such.Rule"}, "aggregator")


def test_a_module_of_the_same_name_is_pointed_out():
    with pytest.raises(InputError, match=r"attacks.__init__\.py"):
        build({"_target_": "attacks.Mine"}, "attack")
