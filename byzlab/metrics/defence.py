"""How the defence treated each client, set against the truth."""

from collections.abc import Iterable, Mapping
from typing import Any

from byzlab.metrics.detection import Tally
from byzlab.metrics.truth import Truth
from byzlab.serving.plan import RoundReport


def judge_round(report: RoundReport, truth: Truth) -> dict[str, Any]:
    arrived = report.updates.ids.tolist()
    # A stale update is an attack if its client was attacking when it trained.
    trained_in = (report.round - report.updates.staleness).tolist()
    at_large = {number: truth.attackers_in(number) for number in set(trained_in)}
    attackers = sorted(c for c, at in zip(arrived, trained_in, strict=True) if c in at_large[at])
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
    tally = Tally(truth)
    tally.add({"round": report.round, "selected": report.selected, **fields})
    return fields | tally.rates()


def judge_run(rows: Iterable[Mapping[str, Any]], truth: Truth) -> dict[str, Any]:
    """The summary's fields, from one pass over the logged rounds of a run that has ended."""
    tally, rounds_f_exceeded, diverged = Tally(truth), 0, False
    for row in rows:
        tally.add(row)
        rounds_f_exceeded += row["f_exceeded"]
        diverged = "accuracy" not in row  # Any other run ends with an evaluation.
    fields = {
        "byzantine": truth.byzantine,
        "roles": truth.roles,
        "rounds_f_exceeded": rounds_f_exceeded,
        **tally.rates(),
        **tally.by_group(),
    }
    if diverged and truth.success_sets():
        fields["attack_success"] = 1.0  # The worst case, so that diverging never flatters a rule.
    return fields
