"""MARS.

Wan et al., "MARS: A Malignity-Aware Backdoor Defense in Federated Learning", NeurIPS 2025.
"""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import NonNegative, PositiveShare
from byzlab.core.layout import Layout
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client, outlier_verdicts
from .kernels.clusters import two_means
from .kernels.means import weighted_mean

_BATCH_NORM_EPSILON = 1e-5
_AMPLE_ROWS, _CONFIDENCE = 20, 0.995


class Mars(Aggregator):
    """Splits the clients' models in two by their strongest channels, and drops the stronger half.

    A channel's energy is its Lipschitz constant, and a model is described by the `top` share of
    each layer's. 2-means runs on the rows of the Wasserstein distances between those. All are kept
    if the centres are within `threshold`: by default, `separation` times the clusters' mean radius.
    It doesn't use f.
    """

    claims = ("anonymous", "size_free", "unanimous")

    def __init__(
        self,
        top: PositiveShare = 0.05,
        separation: NonNegative = 6.0,
        threshold: NonNegative | None = None,
    ) -> None:
        self.top, self.separation, self.threshold = top, separation, threshold

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        from scipy.spatial.distance import cdist

        energies = self._energies(updates, context)
        context.log["energies"] = by_client(updates, energies.mean(axis=1))
        # Between samples of one size, the Wasserstein distance is that of their sorted values.
        ordered = np.sort(energies / (scale := energies.max() or 1), axis=1)
        distances = cdist(ordered, ordered, "cityblock")
        labels = two_means(cdist(distances, distances, "sqeuclidean"))
        kept = np.ones(len(updates), bool)
        if labels.any():
            centres = np.sort([energies[labels == side].mean(axis=0) for side in (0, 1)], axis=1)
            gap = float(np.abs(centres[0] - centres[1]).mean())
            middles = np.array([ordered[labels == side].mean(axis=0) for side in (0, 1)])
            radius = float(scale * np.abs(ordered - middles[labels]).mean())
            context.log.update(gap=gap, radius=radius)
            if gap > self._threshold(radius, len(updates)):
                kept = labels != centres.sum(axis=1).argmax()
        return Aggregate(weighted_mean(updates.deltas, kept), kept, outlier_verdicts(kept))

    def _threshold(self, radius: float, n: int) -> float:
        """Few rows often lie close by chance, so their radius is widened as Student's t is."""
        from scipy.special import stdtrit

        if self.threshold is not None:
            return self.threshold
        if n <= 2:
            return np.inf
        own, ample = stdtrit([n - 2, _AMPLE_ROWS - 2], _CONFIDENCE)
        return self.separation * radius * max(1.0, float(own / ample))

    def _energies(self, updates: Updates, context: Context) -> np.ndarray:
        """`[n, k]`: each layer's largest, in the order of its channels."""
        rows, start = updates.deltas, context.weights
        layout = context.layout or Layout.of_shapes({"row": torch.Size([rows.shape[1], 1])})

        def local(name: str) -> Tensor:
            values = rows[:, layout.slices[name]].double()
            values = values if start is None else values + start[layout.slices[name]]
            return values.reshape(len(rows), *layout.shapes[name] or (1,))

        largest = []
        for name, norm in _scored_layers(layout, updates.buffers).items():
            energies = _lipschitz_constants(local(name))
            if norm is not None:
                variances = updates.buffers[f"{norm}running_var"].double().clamp(min=0)
                energies *= local(f"{norm}weight").abs() / (variances + _BATCH_NORM_EPSILON).sqrt()
            count = 1 + int(self.top * (energies.shape[1] - 1) + 1e-9)
            largest.append(energies.gather(1, energies.topk(count).indices.sort().values))
        return torch.cat(largest, dim=1).numpy(force=True)


def _scored_layers(layout: Layout, buffers: Collection[str]) -> dict[str, str | None]:
    """Weights' names, each with the prefix of the BatchNorm that follows it.

    They are the layers that have one or, in a model without BatchNorm, every layer.
    """
    shapes = {name: shape for name, shape in layout.shapes.items() if not name.endswith("bias")}
    normalised: dict[str, str | None] = {
        name: after.removesuffix("weight")
        for (name, shape), (after, its_shape) in pairwise(shapes.items())
        if len(shape) > 1
        and its_shape == shape[:1]
        and after.removesuffix("weight") + "running_var" in buffers
    }
    matrices = [name for name, shape in shapes.items() if len(shape) > 1]
    return normalised or dict.fromkeys(matrices or layout.shapes)


def _lipschitz_constants(weights: Tensor) -> Tensor:
    """`[n, outputs, inputs, ...]` to the spectral norm of each output's `[inputs, rest]` matrix."""
    if weights.ndim <= 3:
        return weights.reshape(*weights.shape[:2], -1).norm(dim=2)
    return torch.linalg.matrix_norm(weights.flatten(3), ord=2)
