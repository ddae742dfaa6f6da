"""DeepSight.

Rieger, Nguyen, Miettinen and Sadeghi, "DeepSight: Mitigating Backdoor Attacks in Federated Learning
Through Deep Model Inspection", NDSS 2022.
"""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from byzlab.config.ranges import PositiveCount, PositiveShare
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Aggregate, Context

from .base import ModelRunner, by_client, outlier_verdicts
from .kernels.distances import cosines_from_gram, gram, row_norms
from .kernels.means import clipping_scales, combine, normalised
from .support.output_layer import OutputLayer, find_output_layer

_SMALLEST_CLUSTER = 5
_CORE_SAMPLES = 4  # a row and three others
_LARGEST_LOG_RATIO = 50.0
_OUTPUTS_AT_ONCE = 1 << 22
_INPUTS_AT_ONCE = 2000


class DeepSight(ModelRunner):
    """The clipped mean of the clusters in which less than `tolerated` of the rows are suspect.

    A row is suspect if its update reaches half as many output classes as the median row's, or
    fewer. Rows are clustered by that energy, by the output bias, and by how they change the
    probabilities on `seeds` sets of uniform noise. A row in no cluster is judged alone. The bound
    is the median norm of all rows. It doesn't use f.
    """

    claims = ("size_free",)

    def __init__(
        self,
        samples: PositiveCount = 20_000,
        seeds: PositiveCount = 3,
        tolerated: PositiveShare = 1 / 3,
        input_shape: list[PositiveCount] | None = None,
    ) -> None:
        self.samples, self.seeds = samples, seeds
        self.tolerated, self.input_shape = tolerated, input_shape

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, layer = updates.deltas, _layer(updates, context)
        energies = _energies(rows, layer)
        threshold = max(0.01, 1 / layer.outputs) * energies.max(axis=1, keepdims=True)
        exceedings = (energies > threshold).sum(axis=1)
        suspect = exceedings <= np.median(exceedings) / 2
        biases = rows[:, layer.bias or layer.weight]
        views = [
            np.mean([_apart(cdist(r, r)) for r in self._ratios(rows, context)], axis=0),
            _apart(cdist(energies, energies)),
            _apart(1 - cosines_from_gram(gram(biases))),
        ]
        labels = _clusters(np.mean(views, axis=0), may_be_one=True)
        kept = (np.bincount(labels, suspect) < self.tolerated * np.bincount(labels))[labels]
        context.log["exceedings"] = by_client(updates, exceedings)
        context.log["clusters"] = by_client(updates, labels)
        norms = row_norms(rows)
        delta = combine(rows, normalised(kept) * clipping_scales(norms, float(np.median(norms))))
        return Aggregate(delta, kept, outlier_verdicts(kept))

    def _ratios(self, rows: Tensor, context: Context) -> list[np.ndarray]:
        """For each seed, `[n, classes]`: a row's mean probability divided by the global model's."""
        model, start = self.model_of(context)
        shape, models = self.shape_of_inputs(context, self.input_shape), start + rows
        classes = model.predict(start, rows.new_zeros(1, *shape)).shape[-1]
        step = min(_INPUTS_AT_ONCE, max(16, _OUTPUTS_AT_ONCE // (len(rows) * classes)))

        def sums(generator: torch.Generator, count: int) -> Tensor:
            noise = torch.rand(count, *shape, generator=generator, device=rows.device).to(rows)
            logs = model.predict(models, noise).float().log_softmax(dim=-1)
            logs -= model.predict(start, noise).log_softmax(dim=-1)
            logs.nan_to_num_(_LARGEST_LOG_RATIO).clamp_(max=_LARGEST_LOG_RATIO)
            return logs.exp_().sum(dim=1).flatten(1).double()

        counts = [min(step, self.samples - done) for done in range(0, self.samples, step)]
        seeds = context.rng.integers(2**63, size=self.seeds).tolist()
        generators = [torch.Generator(rows.device).manual_seed(seed) for seed in seeds]
        totals = [torch.stack([sums(g, count) for count in counts]).sum(dim=0) for g in generators]
        return [total.cpu().numpy() / self.samples for total in totals]


def _layer(updates: Updates, context: Context) -> OutputLayer:
    if context.layout is None:  # On a bare matrix, each coordinate stands for a class.
        return OutputLayer(updates.deltas.shape[1], slice(None))
    layer = find_output_layer(context, otherwise="DeepSight can't run")
    if layer is None or layer.outputs < 2:
        raise InputError("DeepSight needs a trained output layer with two classes or more")
    return layer


def _energies(rows: Tensor, layer: OutputLayer) -> np.ndarray:
    """`[n, classes]`: the squares of each class's absolute changes, which sum to 1 in a row."""
    changes = layer.matrices(rows).abs().sum(dim=2, dtype=torch.float64)
    changes += 0 if layer.bias is None else rows[:, layer.bias].abs()
    return torch.nn.functional.normalize(changes, eps=1e-300).square().cpu().numpy()


def _apart(distances: np.ndarray) -> np.ndarray:
    labels = _clusters(distances, may_be_one=False)
    return np.not_equal.outer(labels, labels).astype(float)


def _clusters(distances: np.ndarray, may_be_one: bool) -> np.ndarray:
    """Labels from 0, with one of its own for each row that HDBSCAN leaves out."""
    from sklearn.cluster import HDBSCAN

    labels = np.full(len(distances), -1)
    if len(distances) >= _SMALLEST_CLUSTER:
        options = {"metric": "precomputed", "allow_single_cluster": may_be_one, "copy": True}
        labels = HDBSCAN(_SMALLEST_CLUSTER, _CORE_SAMPLES, **options).fit_predict(distances)
    return np.where(labels < 0, labels.max() + np.cumsum(labels < 0), labels)
