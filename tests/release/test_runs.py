"""Today's code computes what release b3707c3 did."""

import pytest

from tests.release.record import RUNS


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_recorded_run_agrees_to_rounding(name, recorded, run, assert_as_recorded):
    assert_as_recorded(run(*recorded[name]["overrides"]).path, name)
