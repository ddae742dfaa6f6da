"""A user's changes to an instruction."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from byzlab.config.components import call
from byzlab.config.ranges import NonNegative, PositiveCount
from byzlab.core.tasks import Instruction
from byzlab.errors import InputError


@dataclass(frozen=True)
class Changes:
    lr: NonNegative | None = None
    batch_size: PositiveCount | None = None
    epochs: PositiveCount | None = None
    steps: PositiveCount | None = None

    def __post_init__(self) -> None:
        if self.epochs is not None and self.steps is not None:
            raise ValueError("set epochs or steps, not both")

    def applied_to(self, instruction: Instruction) -> Instruction:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.epochs is not None:
            given["steps"] = None  # Inherited steps would replace these epochs.
        return replace(instruction, **given)


def read_changes(entry: object, where: str) -> Changes:
    if not isinstance(entry, Mapping | None):
        raise InputError(f"{where} should be a dictionary such as {{lr: 0.01}}, not {entry!r}")
    changes: Changes = call(Changes, entry or {}, where)
    return changes
