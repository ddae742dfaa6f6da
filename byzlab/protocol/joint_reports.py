"""One report of a round that several groups of clients played apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Outcome
from byzlab.protocol.plan import RoundReport


def joint_report(by_group: Mapping[int, RoundReport], f_for: Callable[[int], int]) -> RoundReport:
    """Its delta is the mean of the groups' steps, and each group has an equal share of the weights.

    `f_for` gives the f of a cohort of so many clients.
    """
    reports = list(by_group.values())
    updates = Updates.join([report.updates for report in reports])
    skipped = [f"group {n}: {report.skipped}" for n, report in by_group.items() if report.skipped]
    seconds = [report.seconds for report in reports if report.seconds is not None]
    f = f_for(len(updates))
    return RoundReport(
        reports[0].round,
        sorted(client for report in reports for client in report.selected),
        updates.take(np.argsort(updates.ids)),
        f,
        _joint_outcome(reports, f),
        "; ".join(skipped) or None,
        _merged([report.costs for report in reports]),
        _joint_notes([report.notes for report in reports]),
        {f"group {number}": report.log for number, report in by_group.items() if report.log},
        sum(seconds) if seconds else None,
        sum(report.samples for report in reports),
    )


def _joint_outcome(reports: Sequence[RoundReport], f: int) -> Outcome | None:
    if not (outcomes := [report.outcome for report in reports if report.outcome is not None]):
        return None
    unjudged = [c for r in reports if r.outcome is None for c in r.updates.ids.tolist()]
    joint = Outcome(
        torch.stack([outcome.delta for outcome in outcomes]).mean(dim=0),
        f,
        sorted(client for outcome in outcomes for client in outcome.dropped),
        sorted(unjudged + [client for outcome in outcomes for client in outcome.excluded]),
        verdicts=_merged([outcome.verdicts or {} for outcome in outcomes]) or None,
    )
    weights = _merged([outcome.weights or {} for outcome in outcomes])
    total = sum(weights.values()) or 1
    return replace(joint, weights={c: weight / total for c, weight in weights.items()} or None)


def _joint_notes(notes: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Lists of clients and tables by client are joined. The slowest group's clock counts."""
    joint: dict[str, Any] = {}
    for name in dict.fromkeys(name for own in notes for name in own):
        values = [own[name] for own in notes if name in own]
        if isinstance(values[0], list):
            joint[name] = [entry for value in values for entry in value]
        else:
            joint[name] = _merged(values) if isinstance(values[0], dict) else max(values)
    return joint


def _merged(tables: Sequence[Mapping[int, Any]]) -> dict[int, Any]:
    return dict(sorted(entry for table in tables for entry in table.items()))
