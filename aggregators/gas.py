"""Gradient splitting (GAS).

Liu, Chen, Lyu, Wu, Wu and Chen, "Byzantine-Robust Learning on Heterogeneous Data via Gradient
Splitting", ICML 2023.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.doubles import Double
from byzlab.core.history import History
from byzlab.core.threads import parallel_map
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client, outlier_verdicts
from .kernels.means import weighted_mean
from .kernels.scores import lowest
from .support.needs import Needs
from .support.shortcuts import on_each_group
from .support.wrapping import Base, Wrapper, trial_of

_BATCH_ELEMENTS = 1 << 19


class GradientSplitting(Wrapper):
    """The mean of the n - f rows with the least sum_q |x_i[q] - base(x[q])|. Needs n > 2f.

    The groups q are a new random partition of the coordinates in each round, so the base rule
    meets each one with no memory.
    """

    def __init__(self, base: Base = "bulyan", groups: PositiveCount = 1000) -> None:
        super().__init__(base)
        if self.base.needs.runs_model or self.base.needs.places_model:
            name = type(self.base).__name__
            raise InputError(f"{name} needs the whole model, and GAS gives it groups of weights")
        self.groups = groups

    @property
    def needs(self) -> Needs:
        """Its base only scores the rows, with no memory, and the step is its own mean."""
        forgetful = replace(super().needs, histories=frozenset(), follows_clients=False)
        return replace(forgetful, averages_buffers=False, weighting=None, smoothing=None)

    def check(self, n: int, f: int) -> None:
        self.require(n > 2 * f, "n > 2f", n, f)
        super().check(n, f)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, base, in_turn = updates.deltas, Double(self.base), threading.Lock()
        order = torch.from_numpy(context.rng.permutation(rows.shape[1])).to(rows.device)

        def distances(columns: Tensor) -> Tensor:
            groups = columns_first[columns]  # [groups, width, n]
            centres = on_each_group(self.base, groups, context.f)
            if centres is None:
                with in_turn:  # The copies take turns at the base's class attributes and globals.
                    centres = torch.stack(
                        [self._centre(base, updates, context, c) for c in columns]
                    )
            return (groups.double() - centres[..., None]).square_().sum(dim=1).sqrt_().sum(dim=0)

        columns_first = rows.T.contiguous()  # so that a random column is one piece of memory
        parts = parallel_map(distances, self._batches(order, len(rows)), rows.device)
        scores = torch.stack(parts).sum(dim=0).cpu().numpy()
        context.log["scores"] = by_client(updates, scores)
        kept = lowest(scores, len(rows) - context.f)
        return Aggregate(weighted_mean(rows, kept), kept, outlier_verdicts(kept))

    def _batches(self, order: Tensor, n: int) -> Iterator[Tensor]:
        """`[groups, width]` columns each. Widths differ by one at most."""
        width, wider = divmod(len(order), min(self.groups, len(order)))
        cut, step = wider * (width + 1), max(1, _BATCH_ELEMENTS // (n * max(n, width)))
        for groups in (order[:cut].view(-1, width + 1), order[cut:].view(-1, width)):
            yield from groups.split(step) if len(groups) else ()

    def _centre(
        self, base: Double[Aggregator], updates: Updates, context: Context, columns: Tensor
    ) -> Tensor:
        group = replace(updates, deltas=updates.deltas[:, columns])
        history = History(keep=self.base.needs.histories)
        history.record(group.ids, group.deltas)
        vectors = {"weights": context.weights, "root_delta": context.root_delta}
        own: dict = {name: v[columns] for name, v in vectors.items() if v is not None}
        keys = context.keys.branch("group", int(columns[0]))
        context = replace(context, history=history, keys=keys, layout=None, **own)
        return trial_of(base, group, context)
