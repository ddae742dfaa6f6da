"""Attacks that were written for another framework, or for none."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from byzlab.config.components import Node
from byzlab.core.adoption import Adopted, own_or_adopted
from byzlab.errors import InputError

from ..base import Attack, Scene, Sees, View


def build_attack(node: Node, where: str) -> Attack:
    attack: Attack = own_or_adopted(node, where, Attack, AdoptedAttack)
    return attack


class AdoptedAttack(Attack):
    """A function from the honest rows to the attackers', whose f is the number of attackers."""

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(self, node: Node, where: str) -> None:
        self._code = code = Adopted(node, where)
        if code.name.startswith("byzfl.") and code.name.endswith(".LabelFlipping"):
            raise InputError(
                f"{code.name} only averages, since ByzFL's clients flip the labels themselves: "
                "use attack=label_flip"
            )

    def prepare(self, scene: Scene) -> None:
        self._code.check(len(scene.members), "attacks.Attack")

    def craft(self, view: View) -> Tensor:
        return self._code(view.honest, len(view.ids))

    def state_dict(self) -> dict[str, Any]:
        return self._code.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._code.load_state_dict(state)
