"""From a recipe to what the attackers send."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.randomness import normal_like

from ..base import Forgery, View
from ..support.vectors import unit
from .directions import AttackDirections
from .gradients import InspectedCoordinates
from .recipes import Recipe
from .symmetry import rearranged

_HUGE, _TINY = 1e9, 1e-9


class Forge:
    """Builds one round's forgeries. `memory` is the attack's state from earlier rounds."""

    def __init__(
        self,
        view: View,
        directions: AttackDirections,
        inspected: InspectedCoordinates,
        memory: Mapping[str, Any],
    ) -> None:
        self._view, self._directions, self._inspected = view, directions, inspected
        self._memory, self._count = memory, len(view.ids)
        self._layout, self.length = directions.layout, float(view.honest.norm(dim=1).median())
        self._last: tuple[object, Tensor] | None = None

    def __call__(self, recipe: Recipe) -> Forgery:
        base = self._base(recipe)
        push = self._recent_push(recipe) * (self.length * 10**recipe.scale)
        rows = self._disguised(recipe, base + self._spread(recipe, push))
        if recipe.boost:
            rows = rows * 10**recipe.boost
        rows = rows.expand(self._count, -1).clone()
        if recipe.decoy != "none" and self._count > 1:
            first = 1 + recipe.decoys % (self._count - 1)
            rows[first:] = self._decoys(recipe, rows, base)[first:]
        sizes, losses = self._lies
        claims = sizes.get(recipe.size), losses.get(recipe.loss), self._buffers(recipe)
        return Forgery(rows.nan_to_num_(), *claims)

    def _base(self, recipe: Recipe) -> Tensor:
        view, mean = self._view, self._directions.mean
        match recipe.base:
            case "honest":
                return self._central_rows
            case "median":
                return self._median
            case "rearranged":
                power, rng = min(abs(recipe.decoy_scale), 10), np.random.default_rng(recipe.place)
                return rearranged(view.weights + mean, self._layout, power, rng) - view.weights
            case "own":
                return view.own
            case "last":
                sent = self._memory.get("sent", {})
                pairs = zip(view.ids, view.own, strict=True)
                return torch.stack([sent.get(client, own) for client, own in pairs])
            case "zero":
                return torch.zeros_like(mean)
        return mean

    def _recent_push(self, recipe: Recipe) -> Tensor:
        """A scale is tuned in many steps along one push."""
        aim = recipe.direction, recipe.is_reversed, recipe.where, recipe.share, recipe.place
        if recipe.disguise == "blind":  # What the rule is known to see may have grown.
            return self._push(recipe)
        if self._last is None or self._last[0] != (aim, recipe.disguise):
            self._last = (aim, recipe.disguise), self._push(recipe)
        return self._last[1]

    def _push(self, recipe: Recipe) -> Tensor:
        """Of length 1, or 0 if nothing is left of it."""
        push, mean = unit(self._directions.push(recipe)), self._directions.mean
        match recipe.disguise:
            case "orthogonal":
                along = unit(mean * (push != 0))
                push = push - along * (push @ along)
            case "signs":
                push = push * (push * mean > 0)
            case "blind":
                push = self._inspected.unseen_part(push)
        return unit(push)

    def _spread(self, recipe: Recipe, push: Tensor) -> Tensor:
        amount, ranks = 10**recipe.jitter, torch.arange(self._count, device=push.device)[:, None]
        match recipe.spread:
            case "jittered":
                return torch.addcmul(push, self._noise, self._directions.deviation, value=amount)
            case "fanned":
                return torch.addcmul(push, self._noise, push, value=3 * min(amount, 10))
            case "split":
                turns = torch.arange(len(push), device=push.device) % self._count
                return push * (turns == ranks) * self._count**0.5
            case "ladder":
                return push * (1 + min(amount, 10)) ** -ranks.to(push.dtype)
        return push

    def _disguised(self, recipe: Recipe, rows: Tensor) -> Tensor:
        if recipe.disguise == "norm":
            return unit(rows) * self.length
        if recipe.disguise == "box":
            return rows.clamp(*self._box)
        if recipe.disguise == "signs":
            return rows.abs() * self._directions.mean.sign()
        return rows

    def _decoys(self, recipe: Recipe, rows: Tensor, base: Tensor) -> Tensor:
        farther = 10 ** min(recipe.decoy_scale, 30)
        match recipe.decoy:
            case "honest":
                return self._view.own
            case "copies":
                return self._central_rows
            case "zeros":
                return torch.zeros_like(rows)
            case "noise":
                reach = max(self.length, float((rows - base).abs().max()))
                return base + unit(self._noise) * min(reach * farther, 1e37)
        return base + (rows - base) * (farther if recipe.decoy == "beyond" else -farther)

    @cached_property
    def _lies(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The sizes and the losses that may be claimed."""
        (sizes, losses), ones = self._view.honest_claims, np.ones(self._count)
        extremes = {"huge": ones * _HUGE, "tiny": ones * _TINY}
        typical = ones * np.median(np.nan_to_num(losses))
        of_losses = {"negative": ones * -_HUGE, "typical": typical}
        return extremes | {"largest": ones * sizes.max()}, extremes | of_losses

    def _buffers(self, recipe: Recipe) -> dict[str, Tensor]:
        if recipe.buffers == "true":
            return {}
        shift = 10**recipe.decoy_scale * (1 if recipe.buffers == "raised" else -1)
        floats = ((n, b) for n, b in self._view.own_buffers.items() if b.is_floating_point())
        return {name: values + shift * (1 + values.abs()) for name, values in floats}

    @cached_property
    def _central_rows(self) -> Tensor:
        central = self._directions.distances.argsort(stable=True)
        return self._view.honest[central[torch.arange(self._count) % len(central)]]

    @cached_property
    def _median(self) -> Tensor:
        return self._view.honest.median(dim=0).values

    @cached_property
    def _box(self) -> tuple[Tensor, Tensor]:
        return self._view.honest.amin(dim=0), self._view.honest.amax(dim=0)

    @cached_property
    def _noise(self) -> Tensor:
        """It cancels out over the rows, so that it hides the push without weakening it."""
        noise = normal_like(self._view.own, self._view.keys.rng("jitter", self._view.round))
        return noise - noise.mean(dim=0) if self._count > 1 else noise
