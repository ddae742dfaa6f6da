"""Smallest maximum eigenvalue averaging."""

import numpy as np

from .support.subsets import BestSubset

_POWER_ITERATIONS = 6


class SmallestMaximumEigenvalueAveraging(BestSubset):
    """The mean of the n - f rows whose covariance has the least top eigenvalue. Needs n > 2f.

    Allouah et al., "On the Privacy-Robustness-Utility Trilemma in Distributed Learning",
    ICML 2023.
    """

    def _spreads(self, squared: np.ndarray) -> np.ndarray:
        # Centring the distances gives a Gram matrix with twice the scatter matrix's eigenvalues.
        squared = squared.clip(max=1e300)
        means = squared.mean(axis=2, keepdims=True)
        products = means + means.transpose(0, 2, 1) - means.mean(axis=1, keepdims=True) - squared
        return np.linalg.eigvalsh(products)[:, -1]

    def _hopeful(self, members: np.ndarray, squared: np.ndarray, ceiling: float) -> np.ndarray:
        """Each power iteration bounds the top eigenvalue from below."""
        members = super()._hopeful(members, squared, ceiling)
        if not (len(members) and 0 < ceiling < np.inf):
            return members
        scaled, size = squared.clip(max=ceiling) / ceiling, members[0].sum()
        vectors = members @ scaled
        for _ in range(_POWER_ITERATIONS):
            vectors = members * (vectors - np.vecdot(vectors, members)[:, None] / size)
            images = vectors @ -scaled
            is_hopeful = np.vecdot(images, vectors) <= np.vecdot(vectors, vectors)
            members, vectors = members[is_hopeful], images[is_hopeful]
        return members
