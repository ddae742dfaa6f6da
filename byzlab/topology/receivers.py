"""What an attack is shown of the node that it crafts a message for."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from byzlab.core.layout import ModelState
from byzlab.core.reach import Lent
from byzlab.errors import Illegal

if TYPE_CHECKING:
    from byzlab.topology.network import Network


@dataclass(frozen=True)
class SentModels(Lent):
    """The models that the nodes would truly send in one round."""

    network: "Network"
    models: Tensor  # a row for each node that is present

    def disagreement(self, node: int) -> Tensor:
        """e_i sum_j e_j x_j over the honest nodes, for their graph's Fiedler vector e."""
        return float(self._fiedler[np.searchsorted(self.network.present, node)]) * self._across

    @cached_property
    def _fiedler(self) -> np.ndarray:
        if (graph := self.network.honest_graph) is None:
            raise Illegal("a graph that changes in every round has no weakest cut")
        vector = np.zeros(self.network.size)
        vector[graph.nodes] = graph.fiedler_vector
        return vector[self.network.present]

    @cached_property
    def _across(self) -> Tensor:
        return self.models.new_tensor(self._fiedler) @ self.models.nan_to_num(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Receiver(Lent):
    node: int
    start: ModelState  # its model as the round began
    sent: SentModels
