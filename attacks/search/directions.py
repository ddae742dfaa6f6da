"""Which way a recipe pushes, and in which coordinates."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.randomness import normal_like

from ..base import Scene, View
from .goals import Goal
from .recipes import Recipe

_STEEP_SPIKES = 256


class AttackDirections:
    """One round's directions. Each is computed when first asked for."""

    def __init__(self, scene: Scene, view: View, goal: Goal, memory: Mapping[str, Any]) -> None:
        self.layout, self._view, self._goal, self._memory = scene.layout, view, goal, memory
        self.mean, self.deviation = view.honest_moments()
        self._answers: dict[int, Tensor] = {}

    def push(self, recipe: Recipe) -> Tensor:
        """`[d]`, of any length."""
        direction = self._direction(recipe)
        if recipe.where != "all":
            chosen, whole = self._coordinates(recipe), direction
            direction = torch.zeros_like(whole)
            direction[chosen] = whole[chosen]
        return -direction if recipe.is_reversed else direction

    @cached_property
    def distances(self) -> Tensor:
        """Of each honest row from their mean."""
        return torch.stack([(row - self.mean).norm() for row in self._view.honest])

    def _direction(self, recipe: Recipe) -> Tensor:
        mean, view = self.mean, self._view
        match recipe.direction:
            case "goal":
                return self._slope
            case "goal_signs":
                return self._slope.sign()
            case "goal_deviations":
                return self._slope.sign() * self.deviation
            case "mean":
                return -mean
            case "deviations":
                return self.deviation
            case "signs":
                return -mean.sign()
            case "one_answer":
                if (choice := recipe.place % 3) not in self._answers:
                    self._answers[choice] = self._goal.towards_one_answer(view.weights, choice)
                return self._answers[choice]
            case "last_step":
                return self._memory.get("weights", view.weights - mean) - view.weights
            case "weights":
                return -view.weights
            case "bias":
                return self._memory.get("bias", self._slope)
            case "held":
                return self._held
            case "constant":
                return torch.ones_like(mean)
        return view.honest[self.distances.argmax()] - mean

    def _coordinates(self, recipe: Recipe) -> Tensor | slice:
        layout, place = self.layout, recipe.place
        count = int(np.clip(layout.size * 10**recipe.share, 1, layout.size))
        layers = self._layers
        match recipe.where:
            case "layer":
                return self._within(layers[place % len(layers)])
            case "other_layers":
                return ~self._within(layers[place % len(layers)])
            case "biases":
                return self._within([n for n, shape in layout.shapes.items() if len(shape) < 2])
            case "steepest":
                return self._steepest[:count]
            case "quiet":
                return self._quietest[:count]
            case "block":  # One in three is at each end, as a rule that truncates would miss.
                room = layout.size - count
                start = (0, room, place % (room + 1))[place % 3]
                return slice(start, start + count)
            case "stride":
                stride = max(2, layout.size // count)
                return slice(place % stride, None, stride)
        rank = int(min(_STEEP_SPIKES, layout.size) ** (place % 1000 / 1000)) - 1
        return self._steepest[rank : rank + 1]

    def _within(self, names: list[str]) -> Tensor:
        inside = torch.zeros_like(self.mean, dtype=torch.bool)
        for name in names:
            inside[self.layout.slices[name]] = True
        return inside

    @cached_property
    def _layers(self) -> list[list[str]]:
        """Each parameter alone, and each module's together."""
        modules: dict[str, list[str]] = {}
        for name in self.layout.shapes:
            modules.setdefault(name.rpartition(".")[0], []).append(name)
        return [[name] for name in self.layout.shapes] + list(modules.values())

    @cached_property
    def _slope(self) -> Tensor:
        return self._goal.slope(self._view.weights + self.mean)

    @cached_property
    def _steepest(self) -> Tensor:
        return self._slope.abs().argsort(descending=True, stable=True)

    @cached_property
    def _quietest(self) -> Tensor:
        return (self.mean.abs() + self.deviation).argsort(stable=True)

    @cached_property
    def _held(self) -> Tensor:
        return normal_like(self.mean, self._view.keys.rng("held direction")).sign()
