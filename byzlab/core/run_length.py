"""The number of rounds, and which parts of a run depend on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from byzlab.core.reach import Lent


@dataclass
class RunLength(Lent):
    """A run with no `readers` is the beginning of any longer one."""

    rounds: int
    readers: set[str] = field(default_factory=set)

    def read_by(self, reader: str) -> int:
        self.readers.add(reader)
        return self.rounds

    def state_dict(self) -> dict[str, Any]:
        return {"readers": sorted(self.readers)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.readers.update(state["readers"])
