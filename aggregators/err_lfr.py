"""Rejection by error rate (ERR), by loss (LFR), and by both.

Fang, Cao, Jia and Gong, "Local Model Poisoning Attacks to Byzantine-Robust Federated Learning",
USENIX Security 2020.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.doubles import Double
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, ModelRunner, by_client, outlier_verdicts
from .support.shortcuts import without_each_row
from .support.wrapping import Base, Wrapper, answer_of, trial_of

_MODELS_AT_ONCE = 16


class Rejection(Wrapper, ModelRunner):
    """The base rule's answer without the f rows of largest M(w + A(all)) - M(w + A(all but i)).

    A is the base, and M the root set's error or its loss; the loss breaks ties in the error. `by`
    = both drops the union of the two sets. The base is told the same f throughout.
    """

    claims = ("anonymous", "robust", "size_free", "unanimous")

    def __init__(
        self,
        by: Literal["error", "loss", "both"] = "loss",
        base: Base = "trimmed_mean",
        root_size: PositiveCount = 100,
    ) -> None:
        self.by, self.root_size = by, root_size
        super().__init__(base)

    def check(self, n: int, f: int) -> None:
        self.check_base(n, f, removed=2 * f if self.by == "both" else f)
        self.check_base(n, f, removed=0)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        kept = np.ones(len(updates), bool)
        if context.f:
            errors, losses = self._measures(updates, context)
            for name, measure in {"error": errors, "loss": losses}.items():
                if self.by in (name, "both"):
                    with np.errstate(invalid="ignore"):
                        impacts = measure[0] - measure[1:]
                    context.log[f"{name}_impacts"] = by_client(updates, impacts)
                    # The highest id goes first in a tie.
                    worst = np.lexsort((-updates.ids, losses[1:], measure[1:]))
                    kept[worst[: context.f]] = False
        answer = answer_of(self.base, updates.take(np.flatnonzero(kept)), context)
        weights = kept.astype(float)
        if answer.weights is not None:
            weights[kept] = torch.as_tensor(answer.weights).cpu().numpy()
        return Aggregate(answer.delta, weights, outlier_verdicts(kept))

    def _measures(self, updates: Updates, context: Context) -> np.ndarray:
        """`[2, 1 + n]`: the errors and the losses with all rows, and then without each."""
        (model, start), root = self.model_of(context), self.root_of(context)
        objective, measures = model.objective, []
        sign = -1 if objective.higher_is_better else 1
        base = Double(self.base)  # so that its state advances once a round
        others = self._without_each(base, updates, context)
        deltas = chain([trial_of(base, updates, context)], others)
        while part := list(islice(deltas, _MODELS_AT_ONCE)):
            for outputs in model.predict(torch.stack(part).add_(start), root.inputs):
                loss = float(objective.loss(outputs, root.labels).double().mean())
                error = sign * objective.score(outputs, root.labels)
                measures.append((error, loss) if np.isfinite(loss) else (np.inf, np.inf))
        return np.array(measures).T

    def _without_each(
        self, base: Double[Aggregator], updates: Updates, context: Context
    ) -> Iterator[Tensor]:
        everyone = np.arange(len(updates))
        return without_each_row(self.base, updates.deltas, context.f) or (
            trial_of(base, updates.take(np.delete(everyone, row)), context) for row in everyone
        )
