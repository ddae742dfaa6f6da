"""Stand-ins for the honest clients: synthetic samples, fitted to the updates that they sent."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.data.dataset import Split

from ..base import Scene, View
from ..planner.surrogate import draw_samples
from .descent import descended

_SAMPLES = 32  # of a replica
_FIRST_FITS, _FITS = 60, 10
_INPUT_RATE, _RATE_RATE = 0.04, 0.04  # Adam's, in deviations of the inputs, and for logarithms
_PULL = 0.002  # back to the real samples
_JITTER = 0.1  # in deviations, since replicas share real samples
_EVEN_SHARE = 0.1  # of a replica's classes
_POOL = 320
_REMEMBERED = 12  # rounds
_TOTAL_RATES = np.geomspace(1e-3, 30, 19)
_LATEST_ODDS = 0.3


class Replicas:
    """One for each honest client of the recent rounds. The caller keeps `memory`."""

    def __init__(self, scene: Scene, view: View, memory: dict[str, Any], steps: int) -> None:
        self._scene, self._view, self._memory, self._steps = scene, view, memory, steps
        self._rng = view.keys.rng("replicas", view.round)
        self._pool = draw_samples(scene, view.data, _POOL, view.keys.rng("replicas' samples"))
        self._learns_inputs = self._pool.inputs.is_floating_point()
        rows = view.honest.nan_to_num(0.0, 0.0, 0.0)
        latest = {"ids": view.honest_ids, "weights": view.weights, "rows": rows}
        memory["rounds"] = [*memory.get("rounds", []), latest][-_REMEMBERED:]
        newcomers = self._enrol(rows)
        rounds = memory["rounds"]
        for _ in range(max(_FITS, _FIRST_FITS * newcomers // len(rows)) - 1):
            is_latest = self._rng.random() < _LATEST_ODDS
            self._fit(latest if is_latest else rounds[self._rng.integers(len(rounds))])
        self._fit(latest)
        seats = self._seats(view.honest_ids)
        stack = memory["stack"]
        self._cohort = stack["inputs"][seats], stack["labels"][seats], stack["rates"][seats].exp()

    def updates(self, weights: Tensor, rng: np.random.Generator) -> Tensor:
        """What this round's honest clients would send from these weights, with a draw of noise.

        The noise is what the replicas missed of an earlier round, in proportion to their lengths.
        """
        rows = descended(self._scene.model, weights, *self._cohort, self._steps)
        rounds = self._memory["rounds"]
        misses = rounds[rng.integers(len(rounds))]
        if misses["ids"] != self._view.honest_ids:
            misses = rounds[-1]
        return rows + misses["missed"] * rows.detach().norm(dim=1, keepdim=True)

    @property
    def misfit(self) -> float:
        """The median share of an update's length that its replica misses in this round."""
        return float(self._memory["rounds"][-1]["missed"].norm(dim=1).median())

    @property
    def samples(self) -> Split:
        inputs, labels, _ = self._cohort
        return Split(inputs.flatten(0, 1), labels.flatten(0, 1))

    def _seats(self, ids: list[int]) -> list[int]:
        seats = {client: seat for seat, client in enumerate(self._memory["ids"])}
        return [seats[client] for client in ids]

    def _enrol(self, rows: Tensor) -> int:
        """Make the newcomers' replicas, and drop those that no remembered round has."""
        memory, ids = self._memory, self._view.honest_ids
        wanted = {client for past in memory["rounds"] for client in past["ids"]}
        kept = [client for client in memory.setdefault("ids", []) if client in wanted]
        new = [at for at, client in enumerate(ids) if client not in kept]
        seats = self._seats(kept)
        parts = [{k: v[seats] for k, v in memory["stack"].items()}] if kept else []
        parts += [self._first_guess(rows[new])] if new else []
        memory["ids"] = kept + [ids[at] for at in new]
        memory["stack"] = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        return len(new)

    def _first_guess(self, rows: Tensor) -> dict[str, Tensor]:
        pool, model, weights = self._pool, self._scene.model, self._view.weights
        picks = [self._picked(odds) for odds in self._odds(rows)]
        taken = pool.take(np.concatenate(picks))
        inputs, labels = (
            v.unflatten(0, (len(rows), _SAMPLES)) for v in (taken.inputs, taken.labels)
        )
        stack = {"origins": inputs, "inputs": inputs, "labels": labels}
        if self._learns_inputs:
            noise = inputs.new_tensor(self._rng.standard_normal(inputs.shape))
            stack["inputs"] = self._clamped(inputs + _JITTER * pool.inputs.std() * noise)
        even = rows.new_full((len(rows), _SAMPLES), 1 / (_SAMPLES * self._steps))
        misses = [
            (descended(model, weights, stack["inputs"], labels, even * total, self._steps) - rows)
            .norm(dim=1)
            .nan_to_num(torch.inf)
            for total in _TOTAL_RATES
        ]
        totals = rows.new_tensor(_TOTAL_RATES)[torch.stack(misses).argmin(dim=0)]
        stack |= {"rates": (even * totals[:, None]).log(), "age": rows.new_zeros(len(rows))}
        for name in self._learnt:
            stack |= {f"{name} {m}": torch.zeros_like(stack[name]) for m in ("mean", "square")}
        return stack

    def _odds(self, rows: Tensor) -> np.ndarray:
        """For each row and real sample: by the mixture of classes whose gradient is nearest."""
        from scipy.optimize import nnls

        pool = self._pool
        if not self._scene.dataset.has_classes:
            return np.ones((len(rows), len(pool)))
        _, classes = np.unique(pool.labels.cpu().numpy(), return_inverse=True)
        parts = (pool.take(np.flatnonzero(classes == c)) for c in range(classes.max() + 1))
        slopes = torch.stack([self._scene.model.gradient(self._view.weights, p) for p in parts])
        basis, slopes = torch.linalg.qr(slopes.nan_to_num(0.0, 0.0, 0.0).double().T)
        targets = (-rows.double() @ basis).cpu().numpy()
        mixes = np.array([nnls(slopes.cpu().numpy(), target)[0] for target in targets]) + 1e-30
        return (mixes / mixes.sum(axis=1, keepdims=True) + _EVEN_SHARE / mixes.shape[1])[:, classes]

    def _picked(self, odds: np.ndarray) -> np.ndarray:
        """Systematic sampling, so that each class gets its share of the few samples."""
        marks = (np.arange(_SAMPLES) + self._rng.random()) / _SAMPLES
        return np.searchsorted(odds.cumsum() / odds.sum(), marks).clip(max=len(odds) - 1)

    @property
    def _learnt(self) -> dict[str, float]:
        if not self._learns_inputs:
            return {"rates": _RATE_RATE}
        return {"rates": _RATE_RATE, "inputs": _INPUT_RATE * float(self._pool.inputs.std())}

    @torch.enable_grad()
    def _fit(self, past: dict[str, Any]) -> None:
        """One step of Adam towards a remembered round's updates."""
        stack, seats, learnt = self._memory["stack"], self._seats(past["ids"]), self._learnt
        own = {name: values[seats] for name, values in stack.items()}
        leaves = [own[name].requires_grad_() for name in learnt]
        samples = own["inputs"], own["labels"], own["rates"].exp()
        rows = descended(self._scene.model, past["weights"], *samples, self._steps)
        missed = past["rows"] - rows.detach()
        past["missed"] = (missed / rows.detach().norm(dim=1, keepdim=True)).nan_to_num(0, 0, 0)
        relative = missed / past["rows"].square().sum(dim=1, keepdim=True)
        slopes = torch.autograd.grad(rows, leaves, -relative.nan_to_num(0, 0, 0))
        own = {name: values.detach() for name, values in own.items()}
        own["age"] += 1
        for (name, rate), slope in zip(learnt.items(), slopes, strict=True):
            slope, age = slope.nan_to_num(0, 0, 0), own["age"].view(-1, *[1] * (slope.ndim - 1))
            mean = own[f"{name} mean"].lerp_(slope, 0.1) / (1 - 0.9**age)
            square = own[f"{name} square"].lerp_(slope.square(), 0.01) / (1 - 0.99**age)
            own[name] -= rate * (mean / (square.sqrt() + 1e-12)).nan_to_num(0, 0, 0)
        if self._learns_inputs:
            own["inputs"] = self._clamped(own["inputs"].lerp(own["origins"], _PULL))
        for name, values in own.items():
            stack[name][seats] = values

    def _clamped(self, inputs: Tensor) -> Tensor:
        return inputs.clamp(*self._pool.inputs.aminmax())
