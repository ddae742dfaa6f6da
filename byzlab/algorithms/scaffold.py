"""SCAFFOLD.

Karimireddy, Kale, Mohri, Reddi, Stich and Suresh, "SCAFFOLD: Stochastic Controlled Averaging for
Federated Learning", ICML 2020.
"""

import torch
from torch import Tensor

from byzlab.algorithms.base import Algorithm, LocalRound
from byzlab.core.layout import Payload


class Scaffold(Algorithm):
    """Each step follows g - c_i + c, for the client's control c_i and the server's c.

    A client's new c_i is the mean of its g, which under plain SGD is the paper's option II. It
    replies with the change in c_i, and c moves by the replies' mean times their share of clients.

    Medians of changes don't add up to the change in a median, so c would drift, and attackers
    could steer it a little further each round. Under a robust rule a client therefore replies
    with c_i - c, and c moves towards the median of the controls themselves.
    """

    def reply_shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        return {"control": (size,)}

    def send(self, weights: Tensor) -> Payload:
        return {"control": self.state.setdefault("control", torch.zeros_like(weights))}

    def correct(self, gradient: Tensor, local: LocalRound) -> Tensor:
        if local.steps == 0:
            local.notes["sum"] = torch.zeros_like(gradient)
            local.notes["shift"] = local.payload["control"] - local.state.get("control", 0)
        local.notes["sum"] += gradient
        return gradient.add_(local.notes["shift"])

    def reply(self, delta: Tensor, local: LocalRound) -> Payload:
        old = local.state.get("control", torch.zeros_like(delta))
        new = local.notes["sum"] / local.steps if local.steps else old
        is_finite = new.isfinite().all() & delta.isfinite().all()  # or the server drops the reply
        local.state["control"] = torch.where(is_finite, new, old)
        return {"control": new - (old if self.averaged else local.payload["control"])}

    def receive(self, payload: Payload, share: float) -> None:
        self.state["control"] = self.state["control"] + share * payload["control"]
