"""What the honest nodes reach with no communication at all, which any rule should beat."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from byzlab.config.composition import Config
from byzlab.config.options import option_node
from byzlab.core.doubles import set_apart
from byzlab.core.history import History
from byzlab.measures.base import Fields, Measure, Rows
from byzlab.store.sources import users_code
from byzlab.topology.network import Network


class NoCommunication(Measure):
    """Once the run has ended, it trains the same nodes on the same batches again, each alone."""

    def __init__(self, network: Network, assemble_again: Callable[[Config], Any]) -> None:
        self._network, self._assemble_again = network, assemble_again

    def prepare(self) -> None:
        self._apart = set_apart(*users_code(self.run.config))

    def summarise(self, rows: Rows) -> Fields:
        run, objective = self.run, self.run.workload.objective
        last = run.settings.rounds if run.has_diverged else run.server.round - 1
        with self._apart.acting(), closing(self._assemble_again(self._changes())) as alone:
            row: Fields = {}
            while alone.server.round <= last and not alone.done:
                row = alone.step()
            scores = row if alone.done else alone.evaluate() or {}
        name = objective.headline
        return {f"no_communication_{name}": scores.get(name, objective.when_diverged())}

    def _changes(self) -> Config:
        config, absent = self.run.config, np.flatnonzero(~self._network.is_honest).tolist()
        on_graph = {"absent": absent, "initial_spread": self._network.settings.initial_spread}
        return {
            **{group: {"name": "none"} for group in ("attack", "scenario", "pre", "measure")},
            "aggregator": {**option_node("aggregator", "mean"), "name": "mean"},
            "server": config["server"] | {"window": History().window},
            "topology": {**option_node("topology", "ring"), **on_graph},  # Any graph would do.
            "baseline": "local",
            "num_byzantine": 0,
            "f": None,
            "eval_from": config["rounds"],
        }
