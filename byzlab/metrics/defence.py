"""How the defence treated each client, set against the truth."""

from collections.abc import Iterable, Mapping
from typing import Any

from byzlab.metrics.truth import Truth
from byzlab.serving.plan import RoundReport


def judge_round(report: RoundReport, truth: Truth) -> dict[str, Any]:
    arrived = report.updates.ids.tolist()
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
    return fields


def judge_run(rows: Iterable[Mapping[str, Any]], truth: Truth) -> dict[str, Any]:
    """The summary's fields, from one pass over the logged rounds."""
    return {
        "byzantine": truth.byzantine,
        "roles": truth.roles,
        "rounds_f_exceeded": sum(row["f_exceeded"] for row in rows),
    }
