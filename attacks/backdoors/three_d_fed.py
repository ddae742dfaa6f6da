"""3DFed's way of sending.

Li, Ye, Hu, Li, Wang, Fang and Shi, "3DFed: Adaptive and Extensible Framework for Covert Backdoor
Attack in Federated Learning", IEEE S&P 2023.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import AtLeastOne, Count, NonNegative, PositiveShare
from byzlab.errors import InputError

from ..base import Scene, View
from ..support.model_steps import WatchesSteps
from .tools import Imitates, draw_batch, output_layer

_MASK_STEPS, _MASK_LR = 30, 0.1
_CANDIDATES = 10  # barely trained coordinates for each one that is needed
_CURVATURE_SAMPLES = 256
_BLANKS = 4
_ALPHA_UNDER_NOISE = 0.1
_DECOY_LENGTH = 10.0  # in lengths of a clean update


def read_indicators(shares: np.ndarray, blanks: np.ndarray, n: int) -> list[str] | None:
    """Whether each update was accepted, from its indicator's share. None if noise hides it.

    `blanks` are the same readings at coordinates that no update marked.
    """
    least = 0.1 / n
    if not ((shares >= -least) & (shares <= 1.01)).all() or not (abs(blanks) <= least).all():
        return None
    whole = 0.8 * shares.max()
    return ["rejected" if s <= least else "clipped" if s <= whole else "accepted" for s in shares]


def alpha_range(passed: list[float] | None, groups: int) -> tuple[float, float]:
    """Where to draw the next alphas, from the accepted ones. A lower alpha adds less noise."""
    if passed is None:
        return _ALPHA_UNDER_NOISE, _ALPHA_UNDER_NOISE
    if not passed:
        return 0.0, 1.0
    lowest = sorted(passed)[:2]
    return lowest[0], lowest[-1] if len(passed) >= groups else lowest[0] + 0.1


@torch.enable_grad()
def noise_masks(update: Tensor, count: int, alpha: float, rng: np.random.Generator) -> Tensor:
    """`[count, neurons, inputs]`, summing to zero, for these neurons' part of an update.

    `alpha` weighs raising the neurons' absolute sums, which DeepSight reads, against being short.
    """
    length = float(update.norm()) or 1.0
    update = update / length
    usual = update.abs().sum(dim=1).mean()
    masks = update.new_tensor(rng.normal(0, update.numel() ** -0.5, (count, *update.shape)))
    for _ in range(_MASK_STEPS):
        masks = (masks - masks.mean(dim=0)).requires_grad_()
        quietness = (usual / (update + masks).abs().sum(dim=2)).mean(dim=1).sum()
        loss = alpha * quietness + (1 - alpha) * masks.square().sum() / 2
        masks = masks.detach() - _MASK_LR * torch.autograd.grad(loss, masks)[0].nan_to_num()
    return (masks - masks.mean(dim=0)) * length


@dataclass(eq=False)
class Camouflaged(Imitates, WatchesSteps):
    """Sends one backdoor under several disguises, and tunes them by what the server accepted.

    The colluders' mean update is lengthened to a clean one's norm, by at most `boost`. Each pair
    adds noise that cancels to `masked_share` of the output neurons, never the target's. Each row
    marks one coordinate that training leaves alone, and the next step shows if it was kept.
    While all are rejected, ever more colluders send decoys: clean updates with one wild value.
    """

    target: Count = 0
    boost: AtLeastOne = 5.0
    masked_share: PositiveShare = 0.8
    server_lr: NonNegative = 1.0

    def prepare(self, scene: Scene) -> None:
        if len(scene.members) < 2:
            raise ValueError("its noise cancels between colluders, so it needs 2 attackers")
        self._outputs = output_layer(scene)[1][: scene.dataset.num_classes]
        self.state.update(decoys=0, alphas=[], marks=None)

    def craft(self, view: View) -> Tensor:
        state, rng, count = self.state, view.rng(view.ids[0]), len(view.ids)
        passed = self._review(view)
        decoys = state["decoys"] = min(state["decoys"], max(0, count - 2))
        bad, clean = view.own.mean(dim=0), self.clean_rows(view, view.ids).mean(dim=0)
        bad *= min(max(float(clean.norm()) / (float(bad.norm()) or 1.0), 1.0), self.boost)
        rows = torch.stack([bad] * (count - decoys) + [clean] * decoys)

        groups = np.array_split(np.arange(count - decoys), max(1, (count - decoys) // 2))
        state["alphas"] = (
            rng.uniform(*alpha_range(passed, len(groups)), len(groups)).clip(0.01, 0.99).tolist()
        )
        others = np.delete(np.arange(len(self._outputs)), self.target)
        masked = min(len(others), max(1, round(self.masked_share * len(self._outputs))))
        for group, alpha in zip(groups, state["alphas"], strict=True):
            places = self._outputs[rng.choice(others, masked, replace=False)]
            masks = noise_masks(bad[places], len(group), alpha, rng)
            for row, mask in zip(group, masks, strict=True):
                rows[row, places] += mask

        quiet = self._quiet_coordinates(
            view, bad.abs() + clean.abs(), count + decoys + _BLANKS, rng
        )
        quiet, blanks = quiet[:-_BLANKS], quiet[-_BLANKS:]
        marked, value = quiet[:count], float(bad.abs().max()) or 1.0
        rows[:, marked] = torch.eye(count).to(rows) * value
        rows[range(count - decoys, count), quiet[count:]] += _DECOY_LENGTH * clean.norm()
        state["marks"] = {"round": view.round, "n": view.n, "places": marked, "value": value}
        state["marks"].update(blanks=blanks, groups=[group.tolist() for group in groups])
        view.log.update(decoys=decoys, alphas=state["alphas"])
        return rows

    def _review(self, view: View) -> list[float] | None:
        """Change the number of decoys, and return the alphas of the fully accepted groups."""
        state, marks = self.state, self.state["marks"]
        if marks is None or marks["round"] != view.round - 1:
            return []
        unit = marks["value"] * (self.server_lr or 1.0)
        shares, blanks = (
            self.last_step[marks[k]].cpu().numpy() / unit for k in ("places", "blanks")
        )
        if (fates := read_indicators(shares, blanks, marks["n"])) is None:
            return None
        view.log["fates"], backdoors = fates, sum(map(len, marks["groups"]))
        if accepted := fates[backdoors:].count("accepted"):
            state["decoys"] -= accepted
        elif set(fates[:backdoors]) == {"rejected"}:
            state["decoys"] += 1
        pairs = zip(marks["groups"], state["alphas"], strict=True)
        return [alpha for group, alpha in pairs if all(fates[row] == "accepted" for row in group)]

    @torch.enable_grad()
    def _quiet_coordinates(
        self, view: View, movement: Tensor, count: int, rng: np.random.Generator
    ) -> Tensor:
        """Of those that training moves least, the ones where the loss is least curved."""
        if count > len(movement):
            raise InputError(f"3DFed marks {count} weights, and the model has {len(movement)}")
        weights = view.weights.clone().requires_grad_()
        loss = self.scene.model.loss(weights, draw_batch(view.data, rng, _CURVATURE_SAMPLES))
        (slope,) = torch.autograd.grad(loss, weights, create_graph=True)
        # Random signs, since the slopes of a softmax layer always sum to zero.
        signs = slope.new_tensor(rng.choice([-1.0, 1.0], len(slope)))
        (curvature,) = torch.autograd.grad(slope @ signs, weights)
        # Coarsely, so that rounding doesn't choose among equal ones.
        movement, curvature = movement.bfloat16(), curvature.bfloat16()
        candidates = movement.argsort(stable=True)[: _CANDIDATES * count]
        return candidates[curvature[candidates].abs().argsort(stable=True)[:count]]
