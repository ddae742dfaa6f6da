"""An attack's audit as text."""

from collections import Counter
from collections.abc import Iterator
from textwrap import fill

from byzlab.auditing.findings import Finding
from byzlab.auditing.text import KNOWLEDGE, WIDTH, in_columns, labelled, score_text
from byzlab.leaderboard.attack_audit import AttackAudit, Comparison


def sections(audit: AttackAudit) -> Iterator[str]:
    setup, compared = audit.setup, dict(audit.compared())
    yield fill(f"Audit of {' '.join(audit.attack)}: {setup.describe()}", WIDTH)
    if compared:
        heading = "Defence", "No attack", "Yours", "Best known", "Yours is", "Best known attack"
        yield in_columns([heading, *(_row(audit, *pair) for pair in compared.items())])
    yield labelled(list(_notes(audit, compared)))
    for name, best in list(compared.items())[:1]:
        command = setup.with_defence(best.defence).command(best.own.attack, setup.seeds)
        yield f"Replay it against {name} with\n{command}"


def _row(audit: AttackAudit, name: str, found: Comparison) -> tuple[str, ...]:
    metric, known = audit.setup.scale.metric, found.known

    def cell(finding: Finding) -> str:
        score = score_text(metric, finding.score)
        return f"{100 * finding.planted:+.1f} at {score}" if audit.kind.has_target else score

    rival = "" if known is None else known.name.removesuffix(" success.unpoisoned=true")
    scores = score_text(metric, found.clean.score), cell(found.own), cell(known) if known else "n/a"
    return name, *scores, found.verdict, rival


def _notes(audit: AttackAudit, compared: dict[str, Comparison]) -> Iterator[tuple[str, str]]:
    metric, kind = audit.setup.scale.metric, audit.kind
    counts = Counter(found.verdict for found in compared.values())
    yield "Verdicts", ", ".join(f"{verdict}: {count}" for verdict, count in counts.most_common())
    yield "", "Each is a paired t-test over the seeds at 5%, with no correction for their number."
    gain = "points of attack success above the never-poisoned run's, at the model's "
    yield "Figures", f"They are {gain if kind.has_target else 'the final '}{metric}."
    yield (
        "Rivals",
        f"{len(audit.rivals)} shipped {'targeted' if kind.has_target else 'untargeted'} attacks "
        f"that, like yours, see at most {KNOWLEDGE[kind.sees]}.",
    )
    for name, found in audit.comparisons.items():
        if isinstance(found, str):
            yield "Not run", f"{name}: {found}"
        elif found.own.error:
            yield "Crash", f"{name}, which counts as a destroyed model: {found.own.error}"
        else:
            warnings = dict.fromkeys(text for run in found.own.runs for text in run.ending.warnings)
            yield from (("Warning", f"{name}: {text}") for text in list(warnings)[:1])
