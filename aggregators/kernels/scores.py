"""Choosing rows by one number each."""

import numpy as np

_ROUNDING = 1e-6  # of float32, in which the scores were computed


def lowest(scores: np.ndarray, count: int) -> np.ndarray:
    """Whether each score is among the `count` lowest of its last axis; the earliest wins a tie."""
    chosen = np.zeros(scores.shape, bool)
    np.put_along_axis(chosen, np.argsort(scores, kind="stable")[..., :count], True, axis=-1)
    return chosen


def lower_median(values: np.ndarray) -> float:
    """As `torch.median` has it."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def median_z_scores(values: np.ndarray) -> np.ndarray:
    """|x - median| / the population's deviation; zeros if the values are equal."""
    scaled = values / (np.abs(values).max() or 1)
    if (deviation := scaled.std()) < _ROUNDING:
        return np.zeros(len(values))
    # Two values lie exactly one deviation out, and rounding mustn't let one of them in.
    return (np.abs(scaled - np.median(scaled)) / deviation).round(9)
