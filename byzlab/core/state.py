"""Named state that survives a checkpoint."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Protocol

from byzlab.core.edits import Watched


class Checkpointed(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class Stateful(Watched):
    """Whatever a part keeps in `self.state` is checkpointed and restored.

    It may hold tensors, NumPy arrays, numbers, strings and None, nested in dicts, lists, tuples,
    sets and deques. So may its other attributes; if one that changes holds anything else, a run
    that is interrupted starts over.
    """

    caches: Collection[str] = ()  # attributes that it fills in again by itself after a resume

    @cached_property
    def state(self) -> dict[str, Any]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return dict(self.state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.state = dict(state)
