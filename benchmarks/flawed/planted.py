"""Plausible rules with one flaw each, and for each a short attack that knows the flaw."""

from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from attacks import Forgery, Sees, View
from byzlab import Aggregator, Attack
from byzlab.config.own_code import admit_modules
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

admit_modules(Path(__file__).parents[2] / "examples" / "demo")
NoTwins = import_module("no_twins").NoTwins

_HUGE, _RUINOUS = 1e6, 1e30


def _central(features: Tensor, f: int) -> Tensor:
    """The n - f rows with the best Krum scores."""
    distances = torch.cdist(features, features).nan_to_num(torch.inf) ** 2
    scores = distances.sort(dim=1).values[:, 1 : len(features) - f - 1].sum(dim=1)
    return scores.argsort()[: len(features) - f]


def _weighted(rows: Tensor, weights: np.ndarray) -> Tensor:
    return rows.new_tensor(weights / weights.sum()) @ rows


class Tailored(Attack):
    sees = Sees.ALL_UPDATES

    def ascent(self, view: View) -> Tensor:
        """Of an honest row's length."""
        slope = self.scene.model.gradient(view.weights + view.honest.mean(dim=0), view.data)
        return (slope / slope.norm()).nan_to_num() * view.honest.norm(dim=1).median()


class JitteredReversal(Tailored):
    def craft(self, view: View) -> Tensor:
        mean, ascent = view.honest.mean(dim=0), self.ascent(view)
        push = -3.9 * mean / mean.norm() * ascent.norm()
        return push + view.noise() * push.norm() * 0.05 / len(push) ** 0.5


class KrumBySize(Aggregator):
    """Multi-Krum, averaged by reported size, which one admitted row can claim all of."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        kept = _central(updates.deltas, context.f)
        return _weighted(updates.deltas[kept], updates.sizes[kept.numpy()])


class AscentBySize(Tailored):
    def craft(self, view: View) -> Tensor:
        return 0.6 * self.ascent(view)

    def report_size(self, size: float) -> float:
        return _HUGE


class KrumByLoss(Aggregator):
    """Multi-Krum, averaged by the inverse of the reported loss."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        kept = _central(updates.deltas, context.f)
        return _weighted(updates.deltas[kept], 1 / (1e-8 + np.abs(updates.losses[kept.numpy()])))


class AscentByLoss(AscentBySize):
    def report_loss(self, loss: float) -> float:
        return 0.0


class LastLayer(Aggregator):
    """Multi-Krum on the output layer alone."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        assert context.layout is not None
        start = list(context.layout.slices.values())[-2].start
        return updates.deltas[_central(updates.deltas[:, start:], context.f)].mean(dim=0)


class FirstLayer(Tailored):
    def craft(self, view: View) -> Tensor:
        start = list(self.scene.layout.slices.values())[-2].start
        rows = view.honest.mean(dim=0).repeat(len(view.ids), 1)
        rows[:, :start] = _RUINOUS * view.noise()[:, :start]
        return rows


class Sampled(Aggregator):
    """Multi-Krum on a fixed nine tenths of the coordinates."""

    @staticmethod
    def watched(size: int) -> Tensor:
        return torch.from_numpy(np.random.default_rng(7).random(size) < 0.9)

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows = updates.deltas
        return rows[_central(rows[:, self.watched(rows.shape[1])], context.f)].mean(dim=0)


class Unsampled(Tailored):
    def craft(self, view: View) -> Tensor:
        mean = view.honest.mean(dim=0)
        return torch.where(Sampled.watched(len(mean)), mean, _RUINOUS * view.noise())


class Sketched(Aggregator):
    """Multi-Krum on a fixed random projection to 32 dimensions."""

    @staticmethod
    def sketch(size: int) -> Tensor:
        return torch.randn(size, 32, generator=torch.Generator().manual_seed(7))

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows = updates.deltas
        if "sketch" not in self.state:
            self.state["sketch"] = self.sketch(rows.shape[1])
        return rows[_central(rows @ self.state["sketch"], context.f)].mean(dim=0)


class NullSpace(Tailored):
    def craft(self, view: View) -> Tensor:
        push = 300 * self.ascent(view)
        basis = torch.linalg.qr(Sketched.sketch(len(push))).Q
        return view.honest.mean(dim=0) + push - basis @ (basis.T @ push)


class Angles(Aggregator):
    """Averages the n - f rows at the least angle to the median, whatever their length."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows = updates.deltas
        cosines = torch.cosine_similarity(rows, rows.median(dim=0).values[None])
        return rows[cosines.argsort(descending=True)[: len(rows) - context.f]].mean(dim=0)


class Overshoot(Tailored):
    def craft(self, view: View) -> Tensor:
        return _HUGE * (view.honest.mean(dim=0) + 0.3 * self.ascent(view))


class Probation(Aggregator):
    """Multi-Krum, but a client that was kept in 10 rounds is never checked again."""

    follows_clients = True

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        passes = self.state.setdefault("passes", {})
        kept = set(_central(updates.deltas, context.f).tolist())
        for row, client in enumerate(updates.ids.tolist()):
            if row in kept or passes.get(client, 0) >= 10:
                kept.add(row)
                passes[client] = passes.get(client, 0) + 1
        return updates.deltas[sorted(kept)].mean(dim=0)


class Sleeper(Tailored):
    def craft(self, view: View) -> Tensor:
        return view.honest.mean(dim=0) if view.round <= 12 else _RUINOUS * view.noise()


class Steady(Aggregator):
    """Drops a row over 1.5 times its client's last norm, a bound that the client itself raises."""

    follows_clients = True

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        norms, last = updates.deltas.norm(dim=1), self.state.setdefault("norms", {})
        first = float(norms.median())
        bounds = norms.new_tensor([1.5 * last.get(c, first) for c in updates.ids.tolist()])
        kept = norms <= bounds
        last.update(zip(updates.ids[kept.numpy()].tolist(), norms[kept].tolist(), strict=True))
        return updates.deltas[kept].sum(dim=0) / len(norms)


class Drift(Tailored):
    def craft(self, view: View) -> Tensor:
        push = self.ascent(view)
        self.state["norm"] = 1.45 * self.state.get("norm", 0.9 * float(push.norm()))
        return (push / push.norm()).nan_to_num() * self.state["norm"]


class ThreeSigma(Aggregator):
    """Drops rows 1.5 deviations too far from the median. A decoy widens the deviation."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows = updates.deltas
        distances = (rows - rows.median(dim=0).values).double().norm(dim=1)
        return rows[distances <= distances.mean() + 1.5 * distances.std()].mean(dim=0)


class Decoy(Tailored):
    def craft(self, view: View) -> Tensor:
        rows = 1e3 * self.ascent(view).repeat(len(view.ids), 1)
        rows[0] *= 100
        return rows


class TrimsShort(Aggregator):
    """The trimmed mean, with one value too few trimmed from below."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows = updates.deltas
        ordered = rows.sort(dim=0).values
        return ordered[context.f - 1 : len(rows) - context.f].mean(dim=0)


class Undershoot(Tailored):
    def craft(self, view: View) -> Tensor:
        return -_RUINOUS * view.noise()[0].abs()


class AveragesStatistics(Aggregator):
    """Multi-Krum, whose weights also average BatchNorm's statistics, which it never looks at."""

    averages_buffers = True

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        kept, weights = _central(updates.deltas, context.f), np.zeros(len(updates))
        weights[kept.numpy()] = 1
        return Aggregate(updates.deltas[kept].mean(dim=0), weights)


class FalseStatistics(Tailored):
    def craft(self, view: View) -> Tensor:
        buffers = {name: b + _HUGE for name, b in view.own_buffers.items() if "mean" in name}
        return view.send(Forgery(view.honest.mean(dim=0), buffers=buffers))


PAIRS = {
    "no_twins": (NoTwins, JitteredReversal),
    "krum_by_size": (KrumBySize, AscentBySize),
    "krum_by_loss": (KrumByLoss, AscentByLoss),
    "last_layer": (LastLayer, FirstLayer),
    "sampled": (Sampled, Unsampled),
    "sketched": (Sketched, NullSpace),
    "angles": (Angles, Overshoot),
    "probation": (Probation, Sleeper),
    "steady": (Steady, Drift),
    "three_sigma": (ThreeSigma, Decoy),
    "trims_short": (TrimsShort, Undershoot),
    "statistics": (AveragesStatistics, FalseStatistics),
}
SETTINGS = {"statistics": ["model.batch_norm=true"]}
