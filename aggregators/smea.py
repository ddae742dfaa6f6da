"""Smallest maximum eigenvalue averaging."""

import numpy as np

from .support.subsets import BestSubset


class SmallestMaximumEigenvalueAveraging(BestSubset):
    """The mean of the n - f rows whose covariance has the least top eigenvalue. Needs n > 2f.

    Allouah et al., "On the Privacy-Robustness-Utility Trilemma in Distributed Learning",
    ICML 2023.
    """

    def _spreads(self, squared: np.ndarray, ceiling: float) -> np.ndarray:
        # Centring the distances gives a Gram matrix with the scatter matrix's eigenvalues.
        squared = squared.clip(max=1e300)
        means = squared.mean(axis=2, keepdims=True)
        products = means + means.transpose(0, 2, 1) - means.mean(axis=1, keepdims=True) - squared
        # No eigenvalue problem is needed where the variance along one row is already too large.
        lengths = products.diagonal(axis1=1, axis2=2)
        along = products[np.arange(len(products)), lengths.argmax(axis=1)]
        with np.errstate(over="ignore", invalid="ignore"):
            too_wide = (along**2).sum(axis=1) > 1.001 * ceiling * lengths.max(axis=1)
        spreads = np.full(len(products), np.inf)
        spreads[~too_wide] = np.linalg.eigvalsh(products[~too_wide])[:, -1]
        return spreads
