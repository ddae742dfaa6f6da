"""What autograd can tell about a rule that is written in torch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_MOST_SIGHTLINES, _AT_ONCE = 320, 64
_MOST_NUMBERS = 1 << 24  # in all stored gradients together
_NEW = 1e-3  # the share of a gradient that must lie outside the known ones
_LEAVES_TORCH = (Tensor.numpy, Tensor.__array__, Tensor.tolist, Tensor.item, Tensor.__float__)


class Scores(TorchFunctionMode):
    """Collects the numbers that a rule bases its choices on.

    They are those that depend on the rows, and go into a comparison, a ranking or out of torch.
    """

    def __init__(self) -> None:
        self.found: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        tracked = [a for a in args if isinstance(a, Tensor) and a.requires_grad]
        if tracked and func in _LEAVES_TORCH:
            self.found += tracked
            return func(args[0].detach(), *args[1:], **(kwargs or {}))
        result = func(*args, **(kwargs or {}))
        parts = result if isinstance(result, tuple) else (result,)
        if any(isinstance(part, Tensor) and not part.is_floating_point() for part in parts):
            self.found += tracked
        return result


class InspectedCoordinates:
    """The coordinates and directions that the rule's scores are known to depend on.

    A rule that scores rows by a few layers, a sample of coordinates or a projection can't see a
    push at right angles to all of these. The caller stores `known`.
    """

    def __init__(self, known: dict[str, Any]) -> None:
        self._known = known

    @property
    def leave_room(self) -> bool:
        """Whether there may be something that the rule doesn't see."""
        known = self._known
        return "watched" in known and (known.get("is_whole") or not bool(known["watched"].all()))

    @property
    def are_growing(self) -> bool:
        return not (self._known.get("is_whole") or self._known.get("are_too_many"))

    def add(self, gradients: Tensor) -> None:
        """Record gradients of random mixtures of the scores."""
        gradients = gradients[gradients.isfinite().all(dim=1) & gradients.any(dim=1)].double()
        if not len(gradients):
            return
        known = self._known
        known["watched"] = gradients.any(dim=0) | known.get("watched", False)
        basis = known.get("basis", gradients[:0])
        rest = gradients / gradients.norm(dim=1, keepdim=True)
        for _ in range(2):  # Once leaves too much rounding.
            rest = rest - (rest @ basis.T) @ basis
        strengths, mixtures = torch.linalg.eigh(rest @ rest.T)
        is_new = strengths > _NEW**2
        new = (mixtures[:, is_new] / strengths[is_new].sqrt()).T @ rest
        known["basis"], known["is_whole"] = torch.cat([basis, new]), not len(new)
        if len(known["basis"]) > _most(gradients.shape[1]):
            known["are_too_many"] = True
            del known["basis"]

    def unseen_part(self, push: Tensor) -> Tensor:
        if not self._known.get("is_whole"):
            return push * ~self._known["watched"] if "watched" in self._known else push
        basis, wide = self._known["basis"], push.double()
        return (wide - (basis @ wide) @ basis).to(push.dtype)


def score_gradients(scores: list[Tensor], rows: Tensor, seed: int) -> Tensor:
    """A few gradients of random mixtures of the scores, which count alike whatever their units."""
    generator, found = torch.Generator(rows.device).manual_seed(seed), list[Tensor]()
    wanted, sized = min(_AT_ONCE, _most(rows.shape[1])), [(s, _size(s)) for s in scores]
    while len(found) < wanted:
        shares = [torch.empty_like(s).normal_(generator=generator).div_(size) for s, size in sized]
        slopes = torch.autograd.grad(
            scores, rows, shares, retain_graph=True, materialize_grads=True
        )
        found += slopes[0][: wanted - len(found)]
    return torch.stack(found)


def _most(width: int) -> int:
    return max(1, min(_MOST_SIGHTLINES, _MOST_NUMBERS // width))


def _size(scores: Tensor) -> Tensor:
    return scores.detach().nan_to_num(0.0, 0.0, 0.0).norm().clamp(min=1e-20)
