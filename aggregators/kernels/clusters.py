"""Splitting rows into groups, from their distances alone."""

from collections.abc import Sequence

import numpy as np

_ROUNDING = 1e-9
_MOST_ITERATIONS = 300
_SETTLED = 1e-3  # of the bandwidth


def largest_cluster(labels: np.ndarray) -> np.ndarray:
    """Whether each row has the commonest label other than -1; the earliest row wins a tie."""
    sizes = (labels[:, None] == labels).sum(axis=1) * (labels >= 0)
    return (labels == labels[sizes.argmax()]) & (labels >= 0)


def widest_gap(values: np.ndarray) -> float:
    """The middle of the widest gap between neighbouring values; 0 if there is no gap."""
    ordered = np.sort(values)
    gaps = np.diff(ordered)
    if not len(gaps) or gaps.max() <= _ROUNDING * np.abs(ordered).max():
        return 0.0
    return float(ordered[gaps.argmax()] + gaps.max() / 2)


def dbscan(squared: np.ndarray, eps: float, min_samples: int) -> np.ndarray:
    """DBSCAN's labels, -1 for noise, from squared distances."""
    from sklearn.cluster import DBSCAN

    clustering = DBSCAN(eps, min_samples=min_samples, metric="precomputed")
    return clustering.fit_predict(np.sqrt(np.nan_to_num(squared)))


def mean_shift(points: np.ndarray, seeds: np.ndarray, bandwidth: float) -> np.ndarray:
    """Mean shift's labels under a flat kernel, with -1 for a point that is near no mode.

    They are scikit-learn's, which takes a millisecond for each step of each seed.
    """
    from scipy.spatial.distance import cdist

    modes = seeds[(cdist(seeds, points) <= bandwidth).any(axis=1)]
    counts, moving = np.zeros(len(modes), int), np.arange(len(modes))
    for _ in range(_MOST_ITERATIONS):
        is_near = cdist(modes[moving], points) <= bandwidth
        counts[moving], before = is_near.sum(axis=1), modes[moving]
        modes[moving] = is_near @ points / counts[moving, None]
        moving = moving[np.linalg.norm(modes[moving] - before, axis=1) > _SETTLED * bandwidth]
        if not len(moving):
            break
    left, kept = modes[np.lexsort((*modes.T[::-1], counts))[::-1]], []
    while len(left):  # The mode with the most points displaces those near it.
        kept.append(left[0])
        left = left[cdist(left[:1], left)[0] > bandwidth]
    distances = cdist(points, kept)
    return np.where(distances.min(axis=1) <= bandwidth, distances.argmin(axis=1), -1)


def two_means(squared: np.ndarray) -> np.ndarray:
    """2-means' labels, 0 or 1, from squared distances; all 0 if the rows are identical."""
    from sklearn.cluster import KMeans

    if not squared.any():
        return np.zeros(len(squared), int)
    # Classical scaling gives n coordinates with the same distances as the d original ones.
    squared = np.nan_to_num(squared)
    centring = np.eye(len(squared)) - 1 / len(squared)
    values, vectors = np.linalg.eigh(-centring @ (squared / squared.max()) @ centring / 2)
    points = vectors * np.sqrt(values.clip(min=0))
    return KMeans(2, n_init=10, tol=0, random_state=0).fit_predict(points)


def majority_cluster(distances: np.ndarray) -> np.ndarray:
    """Whether each row is in HDBSCAN's one cluster of more than half of them."""
    from sklearn.cluster import HDBSCAN

    n = len(distances)
    if n <= 2:
        return np.ones(n, bool)
    clustering = HDBSCAN(
        n // 2 + 1, min_samples=1, metric="precomputed", allow_single_cluster=True, copy=True
    )
    return largest_cluster(clustering.fit_predict(distances))


def seeded_means(squared: np.ndarray, seeds: Sequence[int]) -> np.ndarray:
    """k-means' labels from squared distances, with these rows as its first centres.

    scikit-learn centres the points, so that one huge row rounds the others' differences away.
    """
    labels = squared[:, seeds].argmin(axis=1)
    for _ in range(_MOST_ITERATIONS):
        names = np.unique(labels)
        shares = (labels[:, None] == names) / np.bincount(labels)[names]
        to_members = squared @ shares
        nearest = names[(to_members - (shares * to_members).sum(axis=0) / 2).argmin(axis=1)]
        if np.array_equal(nearest, labels):
            break
        labels = nearest
    return labels


def calinski_harabasz(squared: np.ndarray, labels: np.ndarray) -> float:
    """The variance between clusters over that within them; 1 if they have none within."""
    n, k, is_together = len(labels), len(np.unique(labels)), labels[:, None] == labels
    within = float((squared * is_together).sum(axis=1) @ (0.5 / is_together.sum(axis=1)))
    between = float(squared.sum()) / (2 * n) - within
    return between * (n - k) / (within * (k - 1)) if within and k > 1 else 1.0
