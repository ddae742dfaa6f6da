"""A copy of a rule or an attack that belongs to one node."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from byzlab.core.attributes import Attributes, own_parts
from byzlab.core.doubles import Double
from byzlab.core.reach import Reach
from byzlab.core.state import Checkpointed

Method = TypeVar("Method", bound=Checkpointed)


class Replica(Generic[Method]):
    """Its state is its own, even that in class attributes and globals. Use it through `double`."""

    def __init__(self, original: Double[Method]) -> None:
        self.double = original.copy()
        with self.double.acting() as method:
            parts = own_parts(Reach(method))
            self._attributes = Attributes(parts, self.double.places)

    def state_dict(self) -> dict[str, Any]:
        with self.double.acting() as method:
            return {"method": method.state_dict(), "attributes": self._attributes.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        with self.double.acting() as method:
            method.load_state_dict(state["method"])
            self._attributes.load_state_dict(state["attributes"])
