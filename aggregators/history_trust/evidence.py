"""Two scores of each client, from the cosines between profiles. High scores are suspect.

Any f clients may be vouching for each other. So a client is judged by the *rest*: all but its
*circle*, which is itself and the f - 1 clients most like it.
"""

import numpy as np
from scipy.special import ndtri

# Both scores are in cosines for each member of a circle. Smaller differences do little harm.
_LEAST_DEVIATION = 0.1
# The (f + 1)-th highest score is no higher than some honest one, so it lies within this many.
_HONEST_DEVIATIONS = 1.5


def circles(cosines: np.ndarray, f: int) -> np.ndarray:
    """`[n, f]`: each client, and then the others most like it."""
    return np.argsort(-(cosines + 2 * np.eye(len(cosines))), axis=1, kind="stable")[:, :f]


def opposition(cosines: np.ndarray, circles: np.ndarray) -> np.ndarray:
    """How much of the rest's work each client undoes: minus its summed cosine with them, over f."""
    within = np.take_along_axis(cosines, circles, axis=1)
    return (within.sum(axis=1) - cosines.sum(axis=1)) / circles.shape[1]


def collusion(cosines: np.ndarray, circles: np.ndarray) -> np.ndarray:
    """What each client shares with its circle alone.

    This is its mean cosine with the other members, less the part that a ridge regression on the
    rest explains: a row of the Schur complement of the rest in `cosines` + I.
    """
    n, f = circles.shape
    if f == 1:
        return np.zeros(n)
    precision = np.linalg.inv(cosines + np.eye(n))
    shared = np.linalg.solve(precision[circles[:, :, None], circles[:, None, :]], np.eye(f)[0])
    return shared[:, 1:].mean(axis=1)


def excess(scores: np.ndarray, f: int) -> np.ndarray:
    """Deviations above the median, or 0. No more than f clients can be far above it."""
    above = scores - np.median(scores)
    deviation = max(
        np.median(np.abs(above)) / ndtri(0.75),  # as a normal distribution's deviation
        np.sort(above)[-f - 1] / _HONEST_DEVIATIONS,
        _LEAST_DEVIATION,
    )
    return above.clip(min=0) / deviation
