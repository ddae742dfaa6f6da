"""Zeno.

Xie, Koyejo and Gupta, "Zeno: Distributed Stochastic Gradient Descent with Suspicion-based
Fault-tolerance", ICML 2019.
"""

from byzlab.config.ranges import Count, NonNegative, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import ModelRunner, by_client, outlier_verdicts
from .kernels.distances import row_norms
from .kernels.means import weighted_mean
from .kernels.scores import lowest


class Zeno(ModelRunner):
    """The mean of all but the `trim` rows with the least L(w) - L(w + x) - penalty mean(x^2).

    L is the loss on a new batch of the root set in each round, and `trim` is f by default. It needs
    only n > trim. For one step at the rate lr, the authors' rho is `penalty` times lr^2.
    """

    claims = ("anonymous", "robust", "size_free", "unanimous")

    def __init__(
        self,
        trim: Count | None = None,
        penalty: NonNegative = 0.05,
        batch_size: PositiveCount = 4,
        root_size: PositiveCount = 100,
    ) -> None:
        if batch_size > root_size:
            raise ValueError(f"batch_size = {batch_size} exceeds root_size = {root_size}")
        self.trim, self.penalty = trim, penalty
        self.batch_size, self.root_size = batch_size, root_size

    def check(self, n: int, f: int) -> None:
        name = "f" if self.trim is None else f"trim = {self.trim}"
        self.require(n > self._trimmed(f), f"n > {name}", n, f)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        (model, start), rows, root = self.model_of(context), updates.deltas, self.root_of(context)
        batch = root.take(context.rng.permutation(len(root))[: self.batch_size])
        costs = model.loss(start + rows, batch).double().cpu().numpy()
        costs += self.penalty * row_norms(rows) ** 2 / rows.shape[1]
        context.log["scores"] = by_client(updates, float(model.loss(start, batch)) - costs)
        kept = lowest(costs, len(rows) - self._trimmed(context.f))
        return Aggregate(weighted_mean(rows, kept), kept, outlier_verdicts(kept))

    def _trimmed(self, f: int) -> int:
        return f if self.trim is None else self.trim
