"""The instruction policies' base class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from byzlab.core.run_length import RunLength
from byzlab.core.state import Stateful
from byzlab.core.tasks import Instruction
from byzlab.protocol.probe import Probe


@dataclass(frozen=True)
class Briefing:
    round: int
    _length: RunLength
    ids: Sequence[int]  # this round's cohort
    default: Instruction  # from `local`
    probe: Probe

    @property
    def rounds(self) -> int:
        return self._length.read_by("the instructions")


class Policy(Stateful):
    """Sets each client's hyperparameters. This base class gives the defaults."""

    def check(self, client_ids: Sequence[int]) -> None:
        """Raise an `InputError` if the parameters don't suit this population."""

    def instruct(self, briefing: Briefing) -> Mapping[int, Instruction]:
        return dict.fromkeys(briefing.ids, briefing.default)
