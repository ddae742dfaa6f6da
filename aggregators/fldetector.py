"""FLDetector.

Zhang, Cao, Jia and Gong, "FLDetector: Defending Federated Learning Against Model Poisoning Attacks
via Detecting Malicious Clients", KDD 2022.
"""

from collections import deque
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Count, PositiveCount
from byzlab.core.matrices import empty_matrix
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context, Verdict

from .base import Aggregator, outlier_verdicts
from .kernels.distances import gram, inner_products, row_norms
from .kernels.means import combine, normalised, weighted_mean
from .kernels.order import coordinate_median
from .mean import mean_weights

_REFERENCE_SETS = 10
_ROUNDING = 1e-6


class FLDetectorNoRestart(Aggregator):
    """FLDetector's scores, acted on round by round: an approximation that never restarts.

    A client's prediction is its last delta plus H times the model's movement since then, with H
    the L-BFGS estimate from the last `window` rounds. Its score is the mean of its last `window`
    normalised errors. If the gap statistic finds more than one cluster of scores, the higher of
    two is excluded for this round. It doesn't use f.
    """

    claims = ("anonymous", "unanimous")
    follows_clients = True

    def __init__(
        self,
        window: PositiveCount = 10,
        warmup: Count = 10,
        rest: Literal["median", "mean"] = "median",
    ) -> None:
        self.window, self.warmup, self.rest = window, warmup, rest
        self.blind_rounds = max(2, warmup) + window - 1
        self._forget()

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        model = self._model(updates, context)
        self._record_errors(updates, model, context)
        answer = self._of_the_rest(updates, context, ~self._suspects(updates.ids.tolist(), context))
        self._remember(updates, model, answer.delta, context.round)
        return answer

    def _forget(self) -> None:
        self.state.update(
            last_seen={},  # id -> (round, delta)
            errors={},  # id -> its latest normalised errors
            models={},  # round -> the model, while some client was last seen then
            changes=deque(maxlen=self.window),  # (of the model, of the aggregate)
            previous=None,  # (model, aggregate)
        )

    def _of_the_rest(self, updates: Updates, context: Context, kept: np.ndarray) -> Aggregate:
        if self.rest == "median" and kept.any():
            weights, delta = kept, coordinate_median(updates.deltas, np.flatnonzero(kept))
        else:
            weights = mean_weights(updates, context, "auto") * kept
            delta = weighted_mean(updates.deltas, weights)
        return Aggregate(delta, weights, outlier_verdicts(kept))

    def _model(self, updates: Updates, context: Context) -> Tensor:
        """Outside a run, the model starts at zero and moves by each answer."""
        if context.weights is not None:
            return context.weights
        if self.state["previous"] is None:
            return torch.zeros_like(updates.deltas[0])
        return torch.add(*self.state["previous"]).nan_to_num_()

    def _record_errors(self, updates: Updates, model: Tensor, context: Context) -> None:
        seen, first_scored = self.state["last_seen"], max(1, self.warmup) + 1
        scored = {
            client: row
            for row, client in enumerate(updates.ids.tolist())
            if context.history.count(client) >= first_scored
        }
        if not scored or not self.state["changes"]:
            return
        hessian = _Hessian(self.state["changes"])
        drifts = {
            then: hessian.times(model - self.state["models"][then])
            for then in {seen[client][0] for client in scored}
        }
        misses = empty_matrix(len(scored), updates.deltas)
        for miss, (client, row) in zip(misses, scored.items(), strict=True):
            then, delta = seen[client]
            torch.sub(updates.deltas[row], delta, out=miss).sub_(drifts[then]).nan_to_num_()
        # Errors average 1 rather than sum to 1, so that cohorts of different sizes compare.
        errors = normalised(np.nan_to_num(row_norms(misses))) * len(scored)
        for client, error in zip(scored, errors.tolist(), strict=True):
            self.state["errors"].setdefault(client, deque(maxlen=self.window)).append(error)

    def _suspects(self, ids: list[int], context: Context) -> np.ndarray:
        errors = [self.state["errors"].get(client, ()) for client in ids]
        judged = [row for row, latest in enumerate(errors) if len(latest) == self.window]
        suspects = np.zeros(len(ids), bool)
        if len(judged) >= 3:
            scores = np.mean([errors[row] for row in judged], axis=1)
            context.log["scores"] = {ids[row]: s for row, s in zip(judged, scores, strict=True)}
            suspects[judged] = _upper_cluster(scores, context.rng)
        return suspects

    def _remember(self, updates: Updates, model: Tensor, delta: Tensor, now: int) -> None:
        state = self.state
        if state["previous"] is not None:
            last_model, last_delta = state["previous"]
            changes = (model - last_model).nan_to_num_(), (delta - last_delta).nan_to_num_()
            state["changes"].append(changes)
        state["previous"] = model, delta
        for client, row in zip(updates.ids.tolist(), updates.deltas, strict=True):
            state["last_seen"][client] = now, row.clone()
        models = state["models"] | {now: model}
        state["models"] = {then: models[then] for then, _ in state["last_seen"].values()}


class FLDetector(FLDetectorNoRestart):
    """Removes the clients whose updates are hardest to predict, once, and restarts training.

    The next broadcast is the first round's weights, and the rounds that are left train from there.
    Detection then ends, as it does in the authors' code.
    """

    def __init__(
        self,
        window: PositiveCount = 10,
        warmup: Count = 50,
        rest: Literal["median", "mean"] = "median",
    ) -> None:
        super().__init__(window, warmup, rest)

    def broadcast(self, weights: Tensor, context: Context) -> Tensor:
        first: Tensor = self.state.setdefault("first_weights", weights)
        if not self.state.get("must_restart"):
            return weights
        context.log["restarted"] = True
        return first

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        if removed := self.state.get("removed"):
            self.state["must_restart"] = False  # Not in `broadcast`, as a round may be skipped.
            return self._of_the_rest(updates, context, ~np.isin(updates.ids, removed))
        answer = super().aggregate(updates, context)
        if removed := updates.ids[np.array(answer.verdicts) == Verdict.OUTLIER].tolist():
            self._forget()
            self.state.update(removed=removed, must_restart=True)
            context.log["removed"] = removed
        return answer


class _Hessian:
    """L-BFGS in compact form, B = sigma I - W M^-1 W^T, from pairs (s, y) with B s = y.

    Negating every y negates B, so deltas serve as well as gradients.
    """

    def __init__(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
        m = len(pairs)
        self._basis = torch.stack([s for s, _ in pairs] + [y for _, y in pairs])
        products = gram(self._basis)
        ss, sy = products[:m, :m], products[:m, m:]
        with np.errstate(all="ignore"):
            self._sigma = float(sy[-1, -1] / ss[-1, -1]) if ss[-1, -1] else 0.0
            lower = np.tril(sy, -1)
            inner = np.block([[self._sigma * ss, lower], [lower.T, -np.diag(sy.diagonal())]])
            scales = np.repeat([self._sigma, 1.0], m)
            # A model that has stood still makes M singular.
            self._middle = np.outer(scales, scales) * np.linalg.pinv(np.nan_to_num(inner))

    def times(self, vector: Tensor) -> Tensor:
        coefficients = self._middle @ inner_products(self._basis, vector)
        return vector * self._sigma - combine(self._basis, coefficients)


def _upper_cluster(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Nobody, unless the gap statistic prefers two clusters to one."""
    if np.ptp(scores) < _ROUNDING:
        return np.zeros(len(scores), bool)
    scaled = (scores - scores.min()) / np.ptp(scores)
    references = rng.random((_REFERENCE_SETS, len(scores)))
    ordered = np.sort(np.vstack([scaled, references]), axis=1)
    # On a line, 2-means is exact: the best of the n - 1 cuts.
    n, below = len(scores), np.arange(1, len(scores))
    centred = ordered - ordered.mean(axis=1, keepdims=True)
    between = centred.cumsum(axis=1)[:, :-1] ** 2 * n / (below * (n - below))
    one = (centred**2).sum(axis=1)
    two = (one - between.max(axis=1)).clip(min=np.finfo(float).tiny)
    gap_one, gap_two = (np.log(w[1:].mean()) - np.log(w[0]) for w in (one, two))
    error = np.log(two[1:]).std() * np.sqrt(1 + 1 / _REFERENCE_SETS)
    return (scaled > ordered[0, between[0].argmax()]) & (gap_one < gap_two - error)
