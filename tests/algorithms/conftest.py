import pytest

import byzlab
from tests.algorithms.problems import SETTINGS


@pytest.fixture
def problem():
    def build(*overrides):
        lines = [*SETTINGS, *" ".join(overrides).split()]
        by_key = {line.partition("=")[0]: line for line in lines}
        if "aggregator" in by_key:
            del by_key["aggregator.weighting"]
        return byzlab.build(list(by_key.values()))

    return build
