"""The graph as the honest nodes meet it: who attacks them, and what their rules made of that."""

from collections import Counter

import numpy as np

from byzlab.core.metric_info import MetricInfo
from byzlab.gossip.round import GossipReport
from byzlab.measures.base import Fields, Measure, Rows
from byzlab.measures.detection import NOT_ACCUSED, detection_rates
from byzlab.protocol.plan import RoundReport
from byzlab.topology.network import Network
from byzlab.topology.weights import are_renumbered


class Exposure(Measure):
    """Its detection rates count the messages that honest nodes receive."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.metric_info = dict.fromkeys(
            ("spectral_gap", "algebraic_connectivity"), MetricInfo(True)
        )
        most = np.zeros(network.size, int)
        self.state |= {"counts": {}, "weight": 0.0, "true_f": most, "declared_f": most}

    def after_round(self, report: RoundReport) -> Fields:
        assert isinstance(report, GossipReport)
        network, mixing, truth = self._network, report.mixing, self.run.adversary
        is_attacking = np.zeros(network.size, bool)
        is_attacking[list(truth.attackers_in(report.round))] = True
        declared = network.declared_f(mixing)
        self.state["declared_f"] = np.maximum(self.state["declared_f"], declared)
        self.state["true_f"] = np.maximum(
            self.state["true_f"], mixing.count_from(network.is_byzantine)
        )

        is_heard = mixing.is_message & network.is_honest[mixing.receivers]
        is_hostile = is_heard & is_attacking[mixing.senders]
        counts, weight = self._count(report, is_heard, is_hostile)
        self.state["counts"] = dict(Counter(self.state["counts"]) + counts)
        self.state["weight"] += weight
        fields: Fields = {
            "attackers": np.unique(mixing.senders[is_hostile]).tolist(),
            "f": report.f,
            "f_exceeded": bool((mixing.count_from(is_attacking) > declared)[network.honest].any()),
        }
        optional = {"attack": truth.log, "dropped": sorted(report.judgements.dropped)}
        fields |= {name: value for name, value in optional.items() if value}
        return fields | detection_rates(counts, weight)

    def summarise(self, rows: Rows) -> Fields:
        network, truth = self._network, self.run.adversary
        fields: Fields = {"byzantine": truth.byzantine, "roles": truth.roles}
        fields |= detection_rates(Counter(self.state["counts"]), self.state["weight"])
        for name in ("true_f", "declared_f"):
            counts = zip(self.state[name].tolist(), network.is_honest, strict=True)
            fields[name] = [count if is_honest else None for count, is_honest in counts]
        if network.settings.true_f and truth.byzantine:
            fields["told_true_f"] = True
        if are_renumbered(network.names):
            fields["node_names"] = list(map(str, network.names))
        mixing, graph = network.fixed, network.honest_graph
        if mixing is None or graph is None or self.run.settings.baseline == "local":
            return fields | {"spectral_gap": None, "edges": None}
        is_listed = mixing.receivers < mixing.senders
        return fields | {
            "spectral_gap": graph.spectral_gap,
            "algebraic_connectivity": graph.connectivity,
            "edges": np.stack([mixing.receivers, mixing.senders], axis=1)[is_listed].tolist(),
            **({"weakest_node": network.weakest_node} if truth.byzantine else {}),
            **({"honest_graph_split": graph.parts} if graph.parts > 1 else {}),
        }

    def _count(
        self, report: GossipReport, is_heard: np.ndarray, is_hostile: np.ndarray
    ) -> tuple[Counter[str], float]:
        """The counts, and the sum of the shares that the nodes gave attackers."""
        weights, verdicts = report.judgements.weights, report.judgements.verdicts
        has_weight = ~np.isnan(weights)
        is_judged, is_flagged = has_weight.copy(), weights == 0
        is_judged[list(verdicts)] = True
        is_flagged[[at for at, verdict in verdicts.items() if verdict not in NOT_ACCUSED]] = True
        kinds = {
            "attackers": is_judged & is_hostile,
            "benign": is_judged & is_heard & ~is_hostile,
            "flagged": is_flagged & is_heard,
            "caught": is_flagged & is_hostile,
            "false_alarms": is_flagged & is_heard & ~is_hostile,
        }
        if is_hostile.any():  # Quiet rounds would dilute the shares of an attack that starts late.
            is_own = ~report.mixing.is_message
            kinds |= {"seats": is_heard, "captured_seats": is_hostile}
            kinds["weighted_rounds"] = is_own & has_weight
        counts = Counter({name: int(np.count_nonzero(which)) for name, which in kinds.items()})
        return counts, float(weights[is_hostile & has_weight].sum())
