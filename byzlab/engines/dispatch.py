"""Watching the operations that torch runs."""

from collections.abc import Sequence
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode


class Watcher(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # torch would import its whole compiler to do so, which takes seconds.


class FlopCounter(Watcher):
    """By the formulas of torch's `FlopCounterMode`, which imports the compiler too."""

    total = 0

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        from torch.utils.flop_counter import flop_registry

        kwargs, formula = kwargs or {}, flop_registry.get(func.overloadpacket)
        if formula is None:
            with self:
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        result = func(*args, **kwargs)
        self.total += 0 if formula is None else formula(*args, **kwargs, out_val=result)
        return result
