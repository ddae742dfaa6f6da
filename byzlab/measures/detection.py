"""How the defence treated each client, set against the truth: in one round, or a whole run."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from byzlab.measures.base import Fields, Measure, Rows
from byzlab.protocol.judgement import Verdict
from byzlab.protocol.plan import RoundReport

if TYPE_CHECKING:
    from attacks.support.adversary import Adversary

NOT_ACCUSED = (Verdict.BENIGN, Verdict.UNRELIABLE)


class Detection(Measure):
    def after_round(self, report: RoundReport) -> Fields:
        truth = self.run.adversary
        arrived = report.updates.ids.tolist()
        # Even a stale row is poisoned and crafted in the round that it arrives in.
        attackers = sorted(truth.attackers_in(report.round).intersection(arrived))
        fields: dict[str, Any] = {
            "excluded": arrived if report.outcome is None else report.outcome.excluded,
            "attackers": attackers,
            "f": report.f,
            "f_exceeded": len(attackers) > report.f,
        }
        if truth.log:
            fields["attack"] = truth.log
        if (outcome := report.outcome) is not None:
            optional = {
                "dropped": outcome.dropped,
                "weights": outcome.weights,
                "verdicts": outcome.verdicts,
            }
            fields |= {name: value for name, value in optional.items() if value}
        counts = DetectionCounts(truth)
        counts.add({"round": report.round, "selected": report.selected, **fields})
        return fields | counts.rates()

    def summarise(self, rows: Rows) -> Fields:
        truth = self.run.adversary
        counts = DetectionCounts(truth)
        for row in rows:
            counts.add(row)
        return {
            "byzantine": truth.byzantine,
            "roles": truth.roles,
            **counts.rates(),
            **counts.by_group(),
        }


class DetectionCounts:
    """Counts client-rounds. A client is flagged if it is excluded or judged to be an attacker."""

    def __init__(self, truth: "Adversary") -> None:
        self._truth = truth
        self._roles = truth.roles
        self._harmless = set(self._roles) - set(truth.byzantine)
        self._counts: Counter[str] = Counter()
        self._weight = 0.0
        self._judged: Counter[str] = Counter()  # by group, as the next two are
        self._detected: Counter[str] = Counter()
        self._first: dict[str, int] = {}

    def add(self, row: Mapping[str, Any]) -> None:
        weights, verdicts = (_by_id(row.get(field)) for field in ("weights", "verdicts"))
        self._count_capture(row, weights)
        judged = weights.keys() | verdicts.keys()
        attackers = judged & set(row["attackers"])
        flagged = judged & set(row["excluded"])
        flagged |= {client for client, verdict in verdicts.items() if verdict not in NOT_ACCUSED}
        self._counts.update(
            attackers=len(attackers),
            benign=len(judged - attackers),
            flagged=len(flagged),
            caught=len(flagged & attackers),
            false_alarms=len(flagged - attackers),
        )
        detections = {client: client in flagged for client in attackers}
        for client in self._harmless & verdicts.keys() & self._truth.active_in(row["round"]):
            detections[client] = verdicts[client] == Verdict.UNRELIABLE
        for client, is_detected in detections.items():
            group = self._roles[client]
            self._judged[group] += 1
            if is_detected:
                self._detected[group] += 1
                self._first.setdefault(group, row["round"])

    def rates(self) -> dict[str, float | None]:
        return detection_rates(self._counts, self._weight)

    def by_group(self) -> dict[str, dict[str, float | None]]:
        groups = sorted(set(self._roles.values()))
        return {
            "detection_ratio": {g: _ratio(self._detected[g], self._judged[g]) for g in groups},
            "first_detected": {g: self._first.get(g) for g in groups},
        }

    def _count_capture(self, row: Mapping[str, Any], weights: Mapping[int, float]) -> None:
        at_large = self._truth.attackers_in(row["round"])
        if not at_large and not row["attackers"]:
            return  # Quiet rounds would dilute the shares of an attack that starts late.
        captured = sum(client in at_large for client in row["selected"])
        self._counts.update(seats=len(row["selected"]), captured_seats=captured)
        if any(weights.values()):
            self._counts["weighted_rounds"] += 1
            self._weight += min(1.0, sum(weights.get(client, 0.0) for client in row["attackers"]))


def detection_rates(counts: Counter[str], attackers_weight: float) -> dict[str, float | None]:
    return {
        "detection_precision": _ratio(counts["caught"], counts["attackers"] and counts["flagged"]),
        "detection_recall": _ratio(counts["caught"], counts["attackers"]),
        "false_alarm_rate": _ratio(counts["false_alarms"], counts["benign"]),
        "attacker_weight_share": _ratio(attackers_weight, counts["weighted_rounds"]),
        "attacker_selection_share": _ratio(counts["captured_seats"], counts["seats"]),
    }


def _by_id(values: Mapping[Any, Any] | None) -> dict[int, Any]:
    """Ids come back from JSON as strings."""
    return {int(client): value for client, value in (values or {}).items()}


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None
