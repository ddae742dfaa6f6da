"""Minimum diameter averaging."""

import numpy as np

from .support.subsets import BestSubset


class MinimumDiameterAveraging(BestSubset):
    """The mean of the n - f rows whose largest distance is least. Needs n > 2f.

    El Mhamdi, Guerraoui and Rouault, "The Hidden Vulnerability of Distributed Learning in
    Byzantium", ICML 2018, where it is called Brute.
    """

    def _spreads(self, squared: np.ndarray) -> np.ndarray:
        return squared.max(axis=(1, 2))
