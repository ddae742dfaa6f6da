"""Rules that were written for another framework, or for none."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from byzlab.config.components import Node
from byzlab.core.adoption import Adopted, own_or_adopted
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Context

from ..base import Aggregator


def build_rule(node: Node, where: str) -> Aggregator:
    rule: Aggregator = own_or_adopted(node, where, Aggregator, AdoptedRule)
    return rule


class AdoptedRule(Aggregator):
    """A function from rows to a vector, an object that is one, or a strategy of Flower's."""

    def __init__(self, node: Node, where: str) -> None:
        self._code = code = Adopted(node, where, ("flower",))
        homes = (base.__module__ for base in getattr(code.target, "__mro__", [code.target]))
        if code.takes is None and any(str(home).startswith("flwr.") for home in homes):
            code.takes = "flower"

    def check(self, n: int, f: int) -> None:
        if self._code.takes != "flower":  # A strategy may need the model to be made.
            self._code.check(f, "aggregators.Aggregator")

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        if self._code.takes == "flower":
            from .flower_rules import flower_step

            return flower_step(self._code, updates, context)
        step, size = self._code(updates.deltas, context.f), updates.deltas.shape[1]
        if step.shape not in ((size,), (1, size)):
            raise InputError(
                f"{self._code.name} must return a vector of {size} values, not {list(step.shape)}"
            )
        return step.reshape(size)

    def state_dict(self) -> dict[str, Any]:
        return self._code.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._code.load_state_dict(state)
