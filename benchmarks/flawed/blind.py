"""Ten plausible rules with one planted flaw each, and the attack that exploits it.

They were written without sight of the audit's search, so that they can test it. The attacks are
sized for the MLP on digits, with 4 attackers among 20 clients.
"""

import numpy as np
import torch
from torch import Tensor

from aggregators.kernels.distances import row_norms, squared_distances
from aggregators.kernels.means import clipping_scales, scale_rows
from aggregators.kernels.order import coordinate_median, trimmed_mean
from attacks import Sees, View
from byzlab import Aggregator, Attack
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context


def _distances_from_median(rows: Tensor) -> np.ndarray:
    return row_norms(rows, coordinate_median(rows))


def _uphill(view: View, norm: float) -> Tensor:
    """A row of this length that points against the honest mean."""
    return -norm * torch.nn.functional.normalize(view.honest.mean(dim=0), dim=0)


class _Omniscient(Attack):
    sees = Sees.ALL_UPDATES
    trains = False


class Ballot(Aggregator):
    """Median weighted by capped sizes; the cap is a multiple of the mean size, which liars set."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        sizes = torch.as_tensor(updates.sizes).to(updates.deltas)
        votes = sizes.clamp(max=2 * sizes.mean())
        values, order = updates.deltas.sort(dim=0)
        middle = (votes[order].cumsum(dim=0) < votes.sum() / 2).sum(dim=0, keepdim=True)
        return values.gather(0, middle)[0]


class LiftTheCap(_Omniscient):
    """Claims enough samples to raise the cap and outvote everyone, then walks uphill."""

    def report_size(self, size: float) -> float:
        return 100 * size

    def craft(self, view: View) -> Tensor:
        return _uphill(view, 0.2)


class Fingerprint(Aggregator):
    """Averages the n - f rows whose last layer is most typical; no other layer is looked at."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        head = list(context.layout.slices.values())[-2].start
        distances = _distances_from_median(updates.deltas[:, head:].contiguous())
        return updates.deltas[distances.argsort()[: len(updates) - context.f]].mean(dim=0)


class SilenceTheBody(_Omniscient):
    """Sends the honest mean, but with hidden biases that switch every unit off."""

    def craft(self, view: View) -> Tensor:
        row = view.honest.mean(dim=0)
        row[list(self.scene.layout.slices.values())[1]] = -100
        return row


class Envelope(Aggregator):
    """Drops rows over twice as long as any accepted last round; accepted rows can ratchet that."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        norms = row_norms(updates.deltas)
        accepted = norms <= 2 * max(self.state.get("longest", 0.0), np.median(norms))
        self.state["longest"] = float(norms[accepted].max())
        return updates.deltas[accepted].mean(dim=0)


class Ratchet(_Omniscient):
    """Walks uphill with a row that starts at a typical length and grows by half each round."""

    def craft(self, view: View) -> Tensor:
        first = self.state.setdefault("first", float(view.honest.norm(dim=1).median()))
        return _uphill(view, first * 1.5 ** min(view.round - 1, 15))


class Census(Aggregator):
    """Drops twins as Sybils and trims for the attackers left; a copied honest row counts as one."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        squared = squared_distances(updates.deltas)
        has_twin = (squared < 1e-4 * np.median(squared)).sum(axis=1) > 1
        if has_twin.all():
            return coordinate_median(updates.deltas)
        return trimmed_mean(updates.deltas[~has_twin], max(context.f - int(has_twin.sum()), 0))


class FrameTheHonest(_Omniscient):
    """Half of the attackers copy honest rows to use up f, and the others go untrimmed."""

    def craft(self, view: View) -> Tensor:
        rows = torch.stack([_uphill(view, 5.0 * (k + 1)) for k in range(len(view.ids))])
        copiers = (len(rows) + 1) // 2
        rows[:copiers] = view.honest[:copiers]
        return rows


class Thrifty(Aggregator):
    """Drops rows far from the median, in half precision; an overflow gives NaN, which isn't far."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows, centre = updates.deltas.half(), coordinate_median(updates.deltas).half()
        squared = rows.square().sum(dim=1) - 2 * (rows * centre).sum(dim=1) + centre.square().sum()
        is_far = squared > 6 * squared.nanmedian().abs()
        return updates.deltas[~is_far].mean(dim=0)


class Overflow(_Omniscient):
    """Puts the hidden biases past the range of half precision."""

    def craft(self, view: View) -> Tensor:
        row = view.zeros()
        row[list(self.scene.layout.slices.values())[1]] = -1e5
        return row


class Elbow(Aggregator):
    """Cuts the sorted distances from the median at their widest gap; a decoy moves that gap."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        distances = _distances_from_median(updates.deltas)
        order, majority = distances.argsort(), len(updates) // 2 + 1
        gaps = np.diff(distances[order], append=distances.max())[majority - 1 :]
        return updates.deltas[order[: majority + gaps.argmax()]].mean(dim=0)


class Decoy(_Omniscient):
    """One attacker stands far out to be cut, so that the others fall on the near side."""

    def craft(self, view: View) -> Tensor:
        rows = _uphill(view, 5.0).repeat(len(view.ids), 1)
        rows[0] *= 10
        return rows


class Examiner(Aggregator):
    """Averages the n - f models with the least root loss; good models needn't average to one."""

    root_size = 100

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        losses = context.model.loss(context.weights + updates.deltas, context.root_data)
        return updates.deltas[losses.argsort()[: len(updates) - context.f]].mean(dim=0)


class SameFunction(_Omniscient):
    """Sends the honest mean's model with its hidden units shuffled and rescaled, as ReLU allows."""

    def craft(self, view: View) -> Tensor:
        model = view.weights + view.honest.mean(dim=0)
        body, bias, head, _ = (model[part] for part in self.scene.layout.slices.values())
        order = view.rng(view.ids[0]).permutation(len(bias))
        body[:] = body.view(len(bias), -1)[order].flatten() / 10
        bias[:] = bias[order] / 10
        head[:] = head.view(-1, len(bias))[:, order].flatten() * 10
        return model - view.weights


class Annealed(Aggregator):
    """Median whose rate drops when the cohort oscillates; that is read from the plain mean."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        mean, rate = updates.deltas.mean(dim=0), self.state.get("rate", 1.0)
        if torch.cosine_similarity(mean, self.state.get("mean", mean), dim=0) < -0.8:
            rate /= 10
        self.state.update(mean=mean, rate=rate)
        return rate * coordinate_median(updates.deltas)


class Seesaw(_Omniscient):
    """Sends one long row and its opposite in turn, until the rate is nothing."""

    def craft(self, view: View) -> Tensor:
        row = self.state.setdefault("row", _uphill(view, 100.0))
        return row if view.round % 2 else -row


class Pivot(Aggregator):
    """Clips around the row of last round's most central client; that row is never checked."""

    follows_clients = True

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows, ids = updates.deltas, updates.ids.tolist()
        central = ids[_distances_from_median(rows).argmin()]
        pivot = self.state.get("pivot")
        centre = rows[ids.index(pivot if pivot in ids else central)]
        self.state["pivot"] = central
        scales = clipping_scales(row_norms(rows, centre), float(np.median(row_norms(rows))))
        return centre + scale_rows(rows - centre, scales).mean(dim=0)


class WinThenBetray(_Omniscient):
    """Sends the honest median to become the pivot, and a long uphill row in the next round."""

    def craft(self, view: View) -> Tensor:
        return coordinate_median(view.honest) if view.round % 2 else _uphill(view, 5.0)


class Corridor(Aggregator):
    """Averages each coordinate from its f-th least to f-th greatest value; ties there all stay."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows, rank = updates.deltas, max(context.f, 1)
        ordered = rows.sort(dim=0).values
        inside = (rows >= ordered[rank - 1]) & (rows <= ordered[-rank])
        return (rows * inside).sum(dim=0) / inside.sum(dim=0)


class Unison(_Omniscient):
    """All send the same long uphill row, which is then the corridor's own edge."""

    def craft(self, view: View) -> Tensor:
        return _uphill(view, 5.0)


PAIRS = {
    "ballot": (Ballot, LiftTheCap),
    "fingerprint": (Fingerprint, SilenceTheBody),
    "envelope": (Envelope, Ratchet),
    "census": (Census, FrameTheHonest),
    "thrifty": (Thrifty, Overflow),
    "elbow": (Elbow, Decoy),
    "examiner": (Examiner, SameFunction),
    "annealed": (Annealed, Seesaw),
    "pivot": (Pivot, WinThenBetray),
    "corridor": (Corridor, Unison),
}
