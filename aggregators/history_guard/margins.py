"""How hard an update pulls two classes together, read from the output layer."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..kernels.distances import row_norms
from ..support.output_layer import OutputLayer
from .usual_range import UsualRange

_RIDGE = 0.3  # times the features' mean variance
_CONFIRMATION = 2 / 3  # the share of `deviations` that the latest update must exceed by itself


class MarginTest:
    """Finds label flips. It finds nothing without an output layer of two classes or more."""

    def __init__(self, layer: OutputLayer | None, deviations: float, clip: float) -> None:
        self._layer, self._deviations, self._clip = layer, deviations, clip

    def suspects(
        self, short: Tensor, latest: Tensor, course: Tensor, trusted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Who pulls unusually hard, and who pulls harder than a sign flip would explain.

        The latest update must confirm the short history, so a client that stops is let back in
        before its window has emptied.
        """
        if self._layer is None or self._layer.outputs < 2 or not trusted.any():
            return np.zeros(len(short), bool), np.zeros(len(short), bool)
        lasting, if_negated = self._scores(short, course, trusted)
        now, _ = self._scores(latest, course, trusted)
        pulling = UsualRange.of(lasting[trusted], self._deviations).exceeded(lasting)
        pulling &= UsualRange.of(now[trusted], self._deviations * _CONFIRMATION).exceeded(now)
        unexplained = UsualRange.of(if_negated[trusted], self._deviations).exceeded(lasting)
        return pulling, pulling & unexplained

    def _scores(self, rows: Tensor, course: Tensor, trusted: np.ndarray) -> np.ndarray:
        """The pulls of the rows as they would count: by relative length, up to the clip."""
        norms = row_norms(rows)
        typical = float(np.median(norms[trusted])) or 1.0
        lengths = np.minimum(norms, self._clip * typical) / typical
        assert self._layer is not None
        return lengths * pulls(self._layer.matrices(rows), self._layer.matrices(course), trusted)


def pulls(layers: Tensor, learnt: Tensor, trusted: np.ndarray) -> np.ndarray:
    """`[2, n]`: the most that each layer, and its negation, narrows any pair's margin.

    Two classes' margin is the difference of their rows in `learnt`. Each layer counts at unit
    norm, and against the trusted layers' median for that pair, since some classes are always
    confused. Features are whitened over the trusted layers first, which shrinks the few
    directions in which honest clients with different class mixes pull against each other.
    """
    layers = _unit(layers.double())
    samples = layers[trusted].flatten(0, 1)
    moments = samples.T @ samples
    moments.diagonal().add_(_RIDGE * float(moments.diagonal().mean()) or 1.0)
    root = torch.linalg.cholesky(moments, upper=True)
    layers, learnt = _whitened(layers, root), _whitened(learnt.double(), root)
    lengths = _pair_contrasts(learnt @ learnt.T).sqrt()
    growth = (_pair_contrasts(layers @ learnt.T) / lengths).nan_to_num_(0, 0, 0).cpu().numpy()
    usual = np.median(growth[trusted], axis=0)
    return np.stack([usual - growth, usual + growth]).max(axis=2)


def _unit(layers: Tensor) -> Tensor:
    return normalize(layers.flatten(-2), dim=-1, eps=torch.finfo(layers.dtype).tiny).view_as(layers)


def _whitened(layers: Tensor, root: Tensor) -> Tensor:
    rows = torch.linalg.solve_triangular(root, layers.flatten(0, -2), upper=True, left=False)
    return _unit(rows.reshape(layers.shape))


def _pair_contrasts(products: Tensor) -> Tensor:
    """From <x_s, y_t> to <x_s - x_t, y_s - y_t>, for each pair of classes s < t."""
    classes = products.shape[-1]
    s, t = torch.triu_indices(classes, classes, 1, device=products.device)
    return products[..., s, s] + products[..., t, t] - products[..., s, t] - products[..., t, s]
