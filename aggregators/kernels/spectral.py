"""The direction in which rows vary most, from their Gram matrix alone."""

import numpy as np


def top_component(products: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The weighted covariance's largest eigenvalue, and each row's squared projection on its axis.

    `shares` sum to 1, and projections are measured from the weighted mean.
    """
    products = np.nan_to_num(products)
    scale = products.diagonal().max() or 1.0
    products = products / scale
    to_mean = products @ shares
    centred = products - to_mean[:, None] - to_mean[None, :] + shares @ to_mean
    roots = np.sqrt(shares)
    values, vectors = np.linalg.eigh(roots[:, None] * centred * roots[None, :])
    if values[-1] <= 0:
        return 0.0, np.zeros(len(shares))
    with np.errstate(over="ignore"):
        return values[-1] * scale, (centred @ (roots * vectors[:, -1])) ** 2 / values[-1] * scale
