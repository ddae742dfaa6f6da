"""Kept momentum in either form, so that a run can go on under another engine."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from byzlab.core.layout import Layout


class KeepsVelocities:
    """The fast engines' form: a vector for each client."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._velocities: dict[int, Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"velocities": self._velocities}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._velocities = dict(state.get("velocities", {}))
        names = list(self._layout.shapes)
        for client, kept in state.get("optimizers", {}).items():
            if parts := {names[at]: entry["momentum_buffer"] for at, entry in kept.items()}:
                like = next(iter(parts.values())).new_empty(self._layout.size)
                self._velocities[client] = self._layout.gather(parts, like)


def optimizer_states(state: Mapping[str, Any], layout: Layout) -> dict[int, Any]:
    """Any engine's state in the form of `torch.optim`."""
    converted = {
        client: {
            at: {"momentum_buffer": part.clone()}
            for at, part in enumerate(layout.unflatten(velocity).values())
        }
        for client, velocity in state.get("velocities", {}).items()
    }
    return converted | state.get("optimizers", {})
