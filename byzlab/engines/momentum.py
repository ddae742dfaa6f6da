"""Kept momentum in either form, so that a run can go on under another engine."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from byzlab.core.layout import Layout
from byzlab.core.tasks import Task
from byzlab.engines.optimizers import OptimizerState, VectorOptimizer
from byzlab.engines.workload import Workload


class KeepsVelocities:
    """The fast engines' form: a vector for each client or, with `local.optimizer`, torch's own."""

    def __init__(self, workload: Workload) -> None:
        self._workload, self._layout = workload, workload.layout
        self._velocities: dict[int, Tensor] = {}
        self._optimizers: dict[int, OptimizerState] = {}
        # A bad setting fails before any training.
        start = self._layout.read(workload.model)
        self._optimizer_for(Task(0, 0, start, workload.default_instruction), start.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"velocities": self._velocities, "optimizers": self._optimizers}

    def _optimizer_for(self, task: Task, weights: Tensor) -> VectorOptimizer | None:
        """None for the default SGD, which the engines do themselves."""
        if (local := self._workload.local).optimizer is None:
            return None
        return VectorOptimizer(local, self._layout, task, weights, self._optimizers)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._workload.local.optimizer is not None:
            self._optimizers = dict(state.get("optimizers", {}))
            return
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
