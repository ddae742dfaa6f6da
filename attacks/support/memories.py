"""Attacking several federations at once, each of which has a model of its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from byzlab.core.reach import Reach

from ..base import Attack, Sees

if TYPE_CHECKING:
    from .adversary import Adversary


class Memories:
    """An attack that watches the model, or rehearses, has a `state` for each federation.

    Any other keeps one state, so that the trigger that it learns is the same in all of them.
    """

    def __init__(self, adversary: "Adversary", federations: int) -> None:
        self._adversary = adversary
        found = Reach(*(group.attack for group in adversary.groups)).objects.values()
        self._attacks = [part for part in found if isinstance(part, Attack) and _follows(part)]
        self._states = [[deepcopy(a.state) for a in self._attacks] for _ in range(federations)]
        self._logged_round: int | None = None

    @contextmanager
    def facing(self, federation: int, round_number: int) -> Iterator[None]:
        """Around one federation's training. The round's log holds what was noted in any."""
        adversary, states = self._adversary, self._states[federation]
        noted = adversary.log if round_number == self._logged_round else {}
        self._swap(states)
        adversary.log = {}
        try:
            yield
        finally:
            self._swap(states)
            adversary.log, self._logged_round = noted | adversary.log, round_number

    def state_dict(self) -> dict[str, Any]:
        return {"states": self._states}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._states, self._logged_round = state["states"], None

    def _swap(self, states: list[dict[str, Any]]) -> None:
        for at, attack in enumerate(self._attacks):
            attack.state, states[at] = states[at], attack.state


def _follows(attack: Attack) -> bool:
    return attack.sees >= Sees.DEFENCE or type(attack).observe_model is not Attack.observe_model
