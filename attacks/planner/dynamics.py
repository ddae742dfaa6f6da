"""How the global model moves, as fitted to the broadcast models."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_FORGETTING, _REMEMBERED = 0.85, 20
_RIDGE = 1e-3
_LEAST_DESCENT, _LEAST_REACH, _FIRST_REACH = 0.2, 0.1, 0.3  # as shares of a step's length
# The shares of the fitted terms that a plan relies on. The surrogate's errors take the rest.
_TRUSTED_RATE, _TRUSTED_REACH, _TRUSTED_DRIFT = 0.8, 0.55, 0.7
_FLOOR = 0.1  # of the gradient's norm now: a normalised step shrinks with gradients below this
_LEAST_MOMENTUM, _MOST_MOMENTUM = 0.2, 0.9


class Dynamics(NamedTuple):
    """step = momentum * last step - rate * g / |g|^normalisation + reach * u + echo * last u.

    g is the surrogate's gradient, and u a push of length 1. The echo is 0 if the server's momentum
    carries a push on, and cancels the push if only the clients have momentum.
    """

    rate: float
    reach: float
    normalisation: float  # 0 if steps grow with the gradient, and 1 if their length is fixed
    floor: float
    momentum: float = 0.0
    echo: float = 0.0
    carried: Tensor | float = 0.0  # from the last round into this one's step
    drift: Tensor | float = 0.0  # what recent steps had beyond this model, which fades

    def rate_at(self, gradient: Tensor) -> Tensor:
        return self.rate * self.softened_square(gradient) ** (-self.normalisation / 2)

    def softened_square(self, gradient: Tensor) -> Tensor:
        return (gradient @ gradient + self.floor**2).clamp(min=1e-30)


class Calibration:
    """Least squares over the recent rounds. The caller keeps `memory`."""

    def __init__(self, memory: dict[str, Any]) -> None:
        self._memory = memory

    def expect(self, weights: Tensor, gradient: Tensor, push: Tensor) -> None:
        self._memory["expected"] = weights, gradient, push

    def observe(self, weights: Tensor) -> None:
        memory = self._memory
        memory["rounds"] = memory.get("rounds", 0) + 1
        if "expected" not in memory:
            memory["recent"] = []
            return
        before, gradient, push = memory.pop("expected")
        memory["pushed"] = memory.get("pushed", 0) + 1
        latest = torch.stack([-gradient, push, weights - before])
        memory["recent"] = recent = [*memory.get("recent", [])[-2:], latest]
        self._record("levels", latest)
        if len(recent) == 3:
            change, earlier = recent[2] - recent[1], recent[1] - recent[0]
            self._record("changes", torch.cat([change[:2], earlier[1:], change[2:]]))

    def fit(self, gradient: Tensor, update: Tensor, normalisation: float) -> Dynamics:
        """Until a step has been seen, the honest `update` stands in for one."""
        memory, norm = self._memory, max(float(gradient.norm()), 1e-20)
        scale, floor = _TRUSTED_RATE * norm**normalisation, _FLOOR * norm
        if not memory.get("levels"):
            length = float(update.norm())
            return Dynamics(scale * length / norm, _FIRST_REACH * length, normalisation, floor)
        trust = _TRUSTED_REACH * memory["pushed"] / memory["rounds"]  # Attackers may sit out.
        if found := self._with_momentum(trust):
            return found
        (rate, reach), (most_rate, most_reach) = _regression(memory["levels"])
        rate = float(np.clip(rate, _LEAST_DESCENT * most_rate, most_rate))
        reach = float(np.clip(reach, _LEAST_REACH * most_reach, most_reach))
        found = Dynamics(scale * rate, trust * reach, normalisation, floor)
        if not memory["recent"]:
            return found
        descent, push, step = torch.stack(memory["recent"]).mean(dim=0)
        return found._replace(drift=_TRUSTED_DRIFT * (step - rate * descent - reach * push))

    def _with_momentum(self, trust: float) -> Dynamics | None:
        """Fitted to the steps' changes, as the surrogate's steady error passes for momentum."""
        if not (self._memory.get("changes") and self._memory["recent"]):
            return None
        (rate, reach, echo, momentum), _ = _regression(self._memory["changes"])
        if momentum < _LEAST_MOMENTUM or min(rate, reach) <= 0:
            return None
        momentum = min(momentum, _MOST_MOMENTUM)
        echo, (_, push, step) = max(-momentum * reach, min(echo, 0)), self._memory["recent"][-1]
        carried = momentum * step + echo * push
        return Dynamics(rate, trust * reach, 0.0, 0.0, momentum, trust * echo, carried)

    def _record(self, kind: str, vectors: Tensor) -> None:
        products = (vectors.double() @ vectors.double().T).cpu().numpy()
        if np.isfinite(products).all() and products.diagonal().all():
            self._memory[kind] = [*self._memory.get(kind, [])[-_REMEMBERED:], products]


def _regression(rounds: list[np.ndarray]) -> tuple[list[float], list[float]]:
    """Of the last vector on the others, from inner products; and the ratios of their norms."""
    total = np.tensordot(_FORGETTING ** np.arange(len(rounds))[::-1], rounds, 1)
    squares = total.diagonal()[:-1]
    found = np.linalg.solve(total[:-1, :-1] + _RIDGE * np.diag(squares), total[:-1, -1])
    return found.tolist(), np.sqrt(total[-1, -1] / squares).tolist()
