"""Instructions from a user's function."""

from collections.abc import Mapping

from byzlab.config.components import Node, checked_arguments, locate, parameters_of
from byzlab.core.tasks import Instruction
from byzlab.instructions.base import Briefing, Policy
from byzlab.instructions.changes import read_changes

_OFFERED = dict.fromkeys(["client", "round", "rounds", "default", "probe"])
_KEY = "instructions.function"


class FromFunction(Policy):
    """Asks the function, for each client in each round, what to change in the default."""

    def __init__(self, function: Node) -> None:
        self._function, configured = locate(function, _KEY), parameters_of(function)
        self._arguments = checked_arguments(self._function, configured, _KEY, **_OFFERED)
        self._wanted = self._arguments.keys() - configured.keys()

    def instruct(self, briefing: Briefing) -> Mapping[int, Instruction]:
        return {client: self._ask(client, briefing) for client in briefing.ids}

    def _ask(self, client: int, briefing: Briefing) -> Instruction:
        known = {n: client if n == "client" else getattr(briefing, n) for n in self._wanted}
        answer = self._function(**self._arguments | known)
        where = f"{_KEY}(client={client}, round={briefing.round})"
        return read_changes(answer, where).applied_to(briefing.default)
