"""Student's t over seeds. Runs of one seed share their draws, so methods are compared in pairs."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, compress
from statistics import fmean, stdev
from typing import NamedTuple, TypeVar

Method = TypeVar("Method")

ALPHA = 0.05


class PairedTest(NamedTuple):
    difference: float  # its mean over the shared seeds
    p_value: float  # two-sided
    p_holm: float = math.nan  # once its family is known


def paired_test(
    ours: Mapping[int, float], theirs: Mapping[int, float], resolution: float
) -> PairedTest | None:
    """A paired t-test on values keyed by seed. None if fewer than two seeds are shared.

    Accuracies move in steps, so a few differences can be equal by chance, and would give p = 0.
    Their deviation is then taken to be the `resolution`.
    """
    differences = [value - theirs[seed] for seed, value in ours.items() if seed in theirs]
    if (count := len(differences)) < 2:
        return None
    from scipy.special import stdtr

    mean = fmean(differences)
    deviation = math.dist(differences, [mean] * count) / math.sqrt(count - 1)
    error = (deviation if deviation > 1e-9 * resolution else resolution) / math.sqrt(count)
    return PairedTest(mean, 2 * float(stdtr(count - 1, -abs(mean) / error)))


def with_holm(family: Sequence[PairedTest]) -> list[PairedTest]:
    """Holm's step-down correction, which bounds the chance of any false finding in the family."""
    corrected, floor = list(family), 0.0
    for rank, at in enumerate(sorted(range(len(family)), key=lambda at: family[at].p_value)):
        floor = max(floor, min(1.0, (len(family) - rank) * family[at].p_value))
        corrected[at] = family[at]._replace(p_holm=floor)
    return corrected


def clearly_better(
    values: Mapping[Method, Mapping[int, float]],
    resolution: float,
    alpha: float,
    bounds_share: bool = False,
) -> set[tuple[Method, Method]]:
    """The pairs of methods in which the first has the higher values, by seed.

    The family is all pairs, since which method leads is itself read from the data. Among equal
    methods, the chance of any finding is then at most `alpha`. With `bounds_share` that still
    holds, but where some differ, `alpha` bounds only the expected share of false findings.
    """
    pairs = {
        (a, b): paired_test(values[a], values[b], resolution) for a, b in combinations(values, 2)
    }
    tests = {pair: test for pair, test in pairs.items() if test is not None}
    family = list(tests.values())
    if bounds_share:  # Benjamini and Hochberg's step-up correction
        ranked = enumerate(sorted(test.p_value for test in family), 1)
        bar = max((p for rank, p in ranked if p < alpha * rank / len(family)), default=-1)
        is_found = [test.p_value <= bar for test in family]
    else:
        is_found = [test.p_holm < alpha for test in with_holm(family)]
    return {
        (a, b) if test.difference > 0 else (b, a)
        for (a, b), test in compress(tests.items(), is_found)
    }


def half_interval(values: Sequence[float], alpha: float) -> float | None:
    """Half the width of the mean's confidence interval, at a level of 1 - alpha."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    return float(stdtrit(len(values) - 1, 1 - alpha / 2)) * stdev(values) / math.sqrt(len(values))
