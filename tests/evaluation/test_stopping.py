import math

import pytest

from byzlab.config.settings import EarlyStopSettings
from byzlab.evaluation.stopping import EarlyStopper


@pytest.mark.parametrize(
    ("scores", "delta", "against", "stops_at"),
    [
        ([1, 3, 2, 3, 9], 0, "best", 3),
        ([1, 3, 2, 4, 3, 5], 0, "best", None),
        ([1, 1.3, 1.4], 0.5, "best", 2),
        ([1, 1.3, 1.6, 1.7], 0.5, "best", None),  # small gains add up
        ([1, 9, 6, 8, 5, 6], 0, "mean", 5),  # the bars are 1, 5, 7.5, 7 and 6.5
        ([2, math.nan, math.nan, 1, 1], 0, "best", 4),
    ],
)
def test_patience_of_two(scores, delta, against, stops_at):
    stopper = EarlyStopper(EarlyStopSettings(2, delta, against, "global"), 2)
    stalled = [at for at, score in enumerate(scores) if stopper.has_stalled("series", score)]
    assert next(iter(stalled), None) == stops_at
