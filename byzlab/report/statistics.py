"""Student's t over seeds. Runs of one seed share their draws, so methods are compared in pairs."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple


class PairedTest(NamedTuple):
    difference: float  # its mean over the shared seeds
    p_value: float  # two-sided
    p_holm: float = math.nan  # once its family is known


def paired_test(
    ours: Mapping[int, float], theirs: Mapping[int, float], resolution: float
) -> PairedTest | None:
    """From values by seed. None if fewer than two seeds are in both.

    Accuracies move in steps, so a few differences can be equal by chance, and would give p = 0.
    Their deviation is then taken to be the `resolution`.
    """
    differences = [value - theirs[seed] for seed, value in ours.items() if seed in theirs]
    if (count := len(differences)) < 2:
        return None
    from scipy.special import stdtr

    mean, deviation = fmean(differences), stdev(differences)
    error = (deviation if deviation > 1e-9 * resolution else resolution) / math.sqrt(count)
    return PairedTest(mean, 2 * float(stdtr(count - 1, -abs(mean) / error)))


def with_holm(family: Sequence[PairedTest]) -> list[PairedTest]:
    """Holm's step-down correction, which bounds the chance of any false finding in the family."""
    corrected, floor = list(family), 0.0
    for rank, at in enumerate(sorted(range(len(family)), key=lambda at: family[at].p_value)):
        floor = max(floor, min(1.0, (len(family) - rank) * family[at].p_value))
        corrected[at] = family[at]._replace(p_holm=floor)
    return corrected


def half_interval(values: Sequence[float], alpha: float) -> float | None:
    """Half the width of the mean's confidence interval, at a level of 1 - alpha."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    return float(stdtrit(len(values) - 1, 1 - alpha / 2)) * stdev(values) / math.sqrt(len(values))
