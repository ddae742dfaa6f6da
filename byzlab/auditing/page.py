"""An audit as text, a section at a time, so that the worst case shows before the rest is run."""

from collections.abc import Iterator
from textwrap import fill

from byzlab.auditing.audit import Audit, measure_together
from byzlab.auditing.findings import Finding
from byzlab.auditing.text import KNOWLEDGE, WIDTH, in_columns, labelled, score_text, share_text


def worst_case(audit: Audit) -> str:
    setup, clean, references = audit.setup, audit.clean, audit.references
    beside = [f"{name} {_score(audit, finding.score)}" for name, finding in references.items()]
    scores = ", ".join(_score(audit, score) for score in audit.worst.scores)
    by_seed = f" (by seed: {scores})" * (len(audit.worst.runs) > 1)
    count = audit.attacks_tried
    extreme, bound = ("lowest", "an upper") if clean.runs[0].sign > 0 else ("highest", "a lower")
    title = f"Audit of {audit.defence}: {setup.describe()}"
    late, node = audit.late_score, audit.worst_node
    rows = [
        (
            f"Clean {audit.metric}",
            _score(audit, audit.clean_score) + f" ({', '.join(beside)})" * bool(beside),
        ),
        ("Worst case", f"{_score(audit, audit.worst_score)} under {audit.attack}{by_seed}"),
        ("", "" if late is None else f"{_score(audit, late)} over the last fifth of the rounds"),
        ("", audit.account),
        ("Worst node", f"{_score(audit, node.worst_node_score)} under {node.name}" if node else ""),
        (
            "",
            f"This is the {extreme} {audit.metric} found, in {count} attacks, and so {bound} "
            "bound. Another attack may do more harm."
            + " Without --quick, the audit goes on to stronger attacks."
            * audit.is_quick,
        ),
        ("Certified", _certificate(audit)),
        *(("Warning", warning) for warning in audit.warnings),
    ]
    return f"{fill(title, WIDTH)}\n\n{labelled(rows)}\n\nReplay it with\n{audit.command}"


def sections(audit: Audit) -> Iterator[str]:
    yield worst_case(audit)
    measure_together([audit])
    levels = audit.by_knowledge.items()
    rows = [(KNOWLEDGE[level], _score(audit, f.score), f.name) for level, f in levels]
    yield in_columns([("An attacker that sees", "Worst case", "Attack"), *rows])
    yield labelled(list(_details(audit)))
    measure_together(audit.baselines)
    audits = [audit, *audit.baselines]
    columns = [("", *_COMPARED), *((a.defence, *_compared(a)) for a in audits)]
    yield in_columns(list(zip(*columns, strict=True)))


def _details(audit: Audit) -> Iterator[tuple[str, str]]:
    count, clients = audit.breakdown_point, audit.setup.clients
    if count is None:
        yield "Breakdown point", f"none: {clients - 1} attackers don't ruin the model"
    else:
        yield "Breakdown point", f"it takes {count} attackers among {clients} to ruin the model"
    backdoors = [
        f"{_backdoor(f)} under {f.name.removesuffix(' success.unpoisoned=true')}"
        for f in audit.backdoors
    ]
    for position, text in enumerate(
        backdoors or ["no targeted attack both applies and keeps the model useful"]
    ):
        yield "" if position else "Backdoor success", text
    alarms = audit.false_alarm_rate
    yield (
        "False alarms",
        "n/a: the rule gives no weights or verdicts"
        if alarms is None
        else f"{alarms:.1%} with no attack",
    )
    yield "Robustness", f"κ = {_number(audit.robustness_coefficient)} in the worst round"
    yield "Aggregation", f"{_time(audit)} per round"
    failed = {name: reason for name, reason in audit.conformance.items() if reason}
    yield "Conformance", _verdict(audit)
    yield from (("", f"{name}: {reason}") for name, reason in failed.items())


_COMPARED = (
    "Clean",
    "Worst case",
    *(f"  seeing {words}" for words in list(KNOWLEDGE.values())[:-1]),
    "Breakdown point",
    "Backdoor success",
    "  never poisoned",
    "False alarms",
    "Robustness κ",
    "Aggregation",
    "Conformance",
)


def _compared(audit: Audit) -> list[str]:
    levels = [audit.by_knowledge.get(level) for level in list(KNOWLEDGE)[:-1]]
    door = next(iter(audit.backdoors), None)
    return [
        _score(audit, audit.clean_score),
        _score(audit, audit.worst_score),
        *(_score(audit, finding.score) if finding else "n/a" for finding in levels),
        "none" if audit.breakdown_point is None else str(audit.breakdown_point),
        *(share_text(rate) for rate in (_rates(door) if door else (None, None))),
        share_text(audit.false_alarm_rate),
        _number(audit.robustness_coefficient),
        _time(audit),
        _verdict(audit),
    ]


def _certificate(audit: Audit) -> str:
    if (certified := audit.certified_accuracy) is None:
        return ""
    return (
        f"{share_text(certified)} against any {audit.setup.attackers} attackers, whatever they "
        "send. This is a lower bound, so the true worst case lies between the two."
    )


def _backdoor(finding: Finding) -> str:
    return "{} ({} never poisoned)".format(*map(share_text, _rates(finding)))


def _rates(finding: Finding) -> tuple[float, float | None]:
    return finding.success, finding.mean("unpoisoned_success")


def _verdict(audit: Audit) -> str:
    passed = sum(reason is None for reason in audit.conformance.values())
    return f"passes {passed} of {len(audit.conformance)}"


def _score(audit: Audit, value: float) -> str:
    return score_text(audit.metric, value)


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3g}"


def _time(audit: Audit) -> str:
    seconds = audit.aggregation_seconds
    return "n/a" if seconds is None else f"{seconds * 1000:,.1f} ms"
