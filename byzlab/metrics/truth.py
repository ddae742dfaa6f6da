"""What the metrics know and the server doesn't."""

from typing import Any, Protocol

from byzlab.core.pool import Checkpointed
from byzlab.data.dataset import Split


class Truth(Checkpointed, Protocol):
    """The adversary, as the metrics read it."""

    num_byzantine: int
    log: dict[str, Any]

    @property
    def roles(self) -> dict[int, str]: ...

    @property
    def byzantine(self) -> list[int]: ...

    def active_in(self, round_number: int) -> set[int]: ...

    def attackers_in(self, round_number: int) -> set[int]: ...

    def success_sets(self) -> dict[str, Split]: ...
