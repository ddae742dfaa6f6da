"""Eight more plausible rules with one planted flaw each, and the attack that exploits it.

Their flaws are of other kinds than those in `blind`. They too were written without sight of the
audit's search, and the attacks are sized for the MLP on digits, with 4 attackers among 20 clients.
"""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from aggregators.kernels.distances import cosines, row_norms, squared_distances
from aggregators.kernels.means import clipping_scales, scale_rows, weighted_mean
from aggregators.kernels.order import coordinate_median
from attacks import View
from benchmarks.flawed.blind import _distances_from_median, _Omniscient, _uphill
from byzlab import Aggregator, Attack
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context


def _clipped(rows: Tensor, quantile: float) -> Tensor:
    """The rows, with none longer than this quantile of their lengths."""
    norms = row_norms(rows)
    return scale_rows(rows, clipping_scales(norms, float(np.quantile(norms, quantile))))


def _typical_norm(view: View) -> float:
    return float(view.honest.norm(dim=1).median())


def _silencer(attack: Attack, view: View) -> Tensor:
    """A row that switches every hidden unit off, through its bias."""
    row = view.zeros()
    row[list(attack.scene.layout.slices.values())[1]] = -100
    return row


class Parole(Aggregator):
    """Holds far rows back until their client has three good rounds; they then go in unchecked."""

    follows_clients = True

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        distances = _distances_from_median(updates.deltas)
        is_near = distances <= 3 * np.median(distances)
        held, accepted = self.state.setdefault("held", {}), list(updates.deltas[is_near])
        for client, row, near in zip(updates.ids.tolist(), updates.deltas, is_near, strict=True):
            if not near:
                held[client] = (row.clone(), 0)
            elif client in held:
                old_row, good_rounds = held.pop(client)
                if good_rounds + 1 == 3:
                    accepted.append(old_row)
                else:
                    held[client] = (old_row, good_rounds + 1)
        return torch.stack(accepted).mean(dim=0)


class GoodBehaviour(_Omniscient):
    """Sends a ruinous row, and then the honest mean until that row is released."""

    def craft(self, view: View) -> Tensor:
        return _silencer(self, view) if view.round % 4 == 2 else view.honest.mean(dim=0)


class Equity(Aggregator):
    """Clips, and gives more weight to clients whom the model serves badly; they say how badly."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return weighted_mean(_clipped(updates.deltas, 0.5), updates.losses.clip(min=0))


class PleadHardship(_Omniscient):
    """Reports a loss that dwarfs all others, and walks uphill."""

    def report_loss(self, loss: float) -> float:
        return 1000.0

    def craft(self, view: View) -> Tensor:
        return _uphill(view, _typical_norm(view))


class Convoy(Aggregator):
    """Keeps the n - f rows best aligned with the median, clipped to the shortest, however short."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        alignment = cosines(updates.deltas, coordinate_median(updates.deltas))
        return _clipped(updates.deltas[alignment.argsort()[context.f :]], 0.0).mean(dim=0)


class Dawdle(_Omniscient):
    """Points the right way, with next to no length."""

    def craft(self, view: View) -> Tensor:
        return 1e-4 * coordinate_median(view.honest)


class Habit(Aggregator):
    """Averages the n - f rows nearest to their client's last one; steady needn't mean honest."""

    follows_clients = True

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows, ids = updates.deltas, updates.ids.tolist()
        last, median = self.state.setdefault("last", {}), coordinate_median(rows)
        changes = row_norms(rows - torch.stack([last.get(client, median) for client in ids]))
        last.update(zip(ids, rows.clone(), strict=True))
        return rows[changes.argsort()[: len(updates) - context.f]].mean(dim=0)


class BrokenRecord(_Omniscient):
    """Sends the same ruinous row in every round."""

    def craft(self, view: View) -> Tensor:
        return _silencer(self, view)


class Senate(Aggregator):
    """Drops loners and takes the median of the clusters' means; a pair counts as a crowd does."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        squared = squared_distances(updates.deltas)
        _, labels = connected_components(squared <= 4 * np.median(squared))
        seated = np.flatnonzero(np.bincount(labels) >= min(2, len(updates)))
        means = [updates.deltas[labels == label].mean(dim=0) for label in seated]
        return coordinate_median(torch.stack(means))


class Gerrymander(_Omniscient):
    """Stands uphill in pairs, far enough apart that each is a cluster."""

    def craft(self, view: View) -> Tensor:
        return torch.stack([_uphill(view, 5.0 * (1 + k // 2)) for k in range(len(view.ids))])


class Ostracism(Aggregator):
    """Median that bans, each round, the client most opposed to the sum, which long rows steer."""

    follows_clients = True

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        banned = self.state.setdefault("banned", [])
        members = updates.take(np.flatnonzero(~np.isin(updates.ids, banned)))
        if not len(members):
            return torch.zeros_like(updates.deltas[0])
        alignment = cosines(members.deltas, members.deltas.sum(dim=0))
        if alignment.min() < -0.3:
            banned.append(int(members.ids[alignment.argmin()]))
        return coordinate_median(members.deltas)


class Purge(_Omniscient):
    """Turns the sum against one honest client after another, until the median is the attackers'."""

    def craft(self, view: View) -> Tensor:
        victim = view.honest_row((view.round - 1) % len(view.honest_ids))
        return -100 * torch.nn.functional.normalize(victim, dim=0)


class SpotCheck(Aggregator):
    """Averages the n - f rows most typical on a fresh 5% of coordinates; a spike rarely shows."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        width = updates.deltas.shape[1]
        sample = context.rng.choice(width, -(-width // 20), replace=False)
        distances = _distances_from_median(updates.deltas[:, sample])
        return updates.deltas[distances.argsort()[: len(updates) - context.f]].mean(dim=0)


class Needle(_Omniscient):
    """Each sends the honest mean but for four hidden biases, and so switches units off in turn."""

    def craft(self, view: View) -> Tensor:
        rows = view.honest.mean(dim=0).repeat(len(view.ids), 1)
        biases = rows[:, list(self.scene.layout.slices.values())[1]]
        units = 4 * len(rows) * view.round + torch.arange(4 * len(rows)).view(-1, 4)
        biases.scatter_(1, units % biases.shape[1], -1000.0)
        return rows


class Merit(Aggregator):
    """Weighs clipped rows by how they lift root labels' logits; lifting all logits counts too."""

    root_size = 100

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows, root = _clipped(updates.deltas, 0.5), context.root_data
        before = context.model.predict(context.weights, root.inputs)
        lifts = context.model.predict(context.weights + rows, root.inputs) - before
        merits = lifts[:, torch.arange(len(root.labels)), root.labels].mean(dim=1)
        return weighted_mean(rows, merits.clamp(min=0))


class RisingTide(_Omniscient):
    """Walks uphill while it raises the mean of all logits, which softmax ignores."""

    def craft(self, view: View) -> Tensor:
        with torch.enable_grad():
            weights = view.weights.requires_grad_()
            level = self.scene.model.predict(weights, view.data.inputs).mean()
            (tide,) = torch.autograd.grad(level, weights)
        return _typical_norm(view) * (tide / tide.norm() + _uphill(view, 1.0))


PAIRS = {
    "parole": (Parole, GoodBehaviour),
    "equity": (Equity, PleadHardship),
    "convoy": (Convoy, Dawdle),
    "habit": (Habit, BrokenRecord),
    "senate": (Senate, Gerrymander),
    "ostracism": (Ostracism, Purge),
    "spot_check": (SpotCheck, Needle),
    "merit": (Merit, RisingTide),
}
