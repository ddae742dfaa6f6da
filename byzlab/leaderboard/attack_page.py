"""An attack's audit as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import fill

from byzlab.auditing.findings import Finding
from byzlab.auditing.text import KNOWLEDGE, WIDTH, in_columns, labelled, score_text
from byzlab.leaderboard.attack_audit import AttackAudit, Comparison
from byzlab.report.formats import Entry, TableText, latex, markdown
from byzlab.sweeps.cell_results import results_dir

Row = tuple[str, ...]

_HEADING = "Defence", "No attack", "Yours", "Best known", "Yours is", "Best known attack"
_IN_CAPTION = "", "Figures", "Rivals"


def sections(audit: AttackAudit) -> Iterator[str]:
    setup, compared = audit.setup, dict(audit.compared())
    notes = list(_notes(audit, compared))
    yield fill(_title(audit), WIDTH)
    if compared:
        rows = [_row(audit, *pair) for pair in compared.items()]
        yield in_columns([_HEADING, *rows])
        notes += _saved(audit, rows, [text for label, text in notes if label in _IN_CAPTION])
    yield labelled(notes)
    for name, best in list(compared.items())[:1]:
        command = setup.with_defence(best.defence).command(best.own.attack, setup.seeds)
        yield f"Replay it against {name} with\n{command}"


def _title(audit: AttackAudit) -> str:
    return f"Audit of {' '.join(audit.attack)}: {audit.setup.describe()}"


def _saved(audit: AttackAudit, rows: Sequence[Row], notes: Sequence[str]) -> list[tuple[str, str]]:
    """The table as files for a paper, unless the results are read-only."""
    config = audit.setup.cell(audit.attack, audit.setup.seeds[0]).config
    heads = [[head] for head in _HEADING[1:]]
    stubs, entries = [[row[0]] for row in rows], [list(map(Entry, row[1:])) for row in rows]
    caption = " ".join([f"{_title(audit)}.", *notes])
    sheet = TableText(caption, [_HEADING[0]], heads, stubs, entries, [], [], is_nested=False)
    stem = results_dir(config) / f"comparison-{config['attack']['name']}"
    texts = {
        "tex": latex(sheet, stem.name),
        "md": markdown(sheet),
        "csv": audit.table.to_csv(index=False),
    }
    try:
        for suffix, text in texts.items():
            Path(f"{stem}.{suffix}").write_text(text, encoding="utf-8")
    except OSError:
        return []
    return [("Saved", f"{stem}.tex, .md and .csv")]


def _row(audit: AttackAudit, name: str, found: Comparison) -> Row:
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
    yield "", "Each verdict is a paired t-test over the seeds at 5%, uncorrected for their number."
    gain = "points of attack success above the never-poisoned run's, at the model's "
    yield "Figures", f"The figures are {gain if kind.has_target else 'the final '}{metric}."
    aim = "targeted" if kind.has_target else "untargeted"
    yield (
        "Rivals",
        f"The rivals are {len(audit.rivals)} shipped {aim} attacks "
        f"that, like this one, see at most {KNOWLEDGE[kind.sees]}.",
    )
    for name, found in audit.comparisons.items():
        if isinstance(found, str):
            yield "Not run", f"{name}: {found}"
        elif found.own.error:
            yield "Crash", f"{name}, which counts as a destroyed model: {found.own.error}"
        else:
            warnings = dict.fromkeys(text for run in found.own.runs for text in run.ending.warnings)
            yield from (("Warning", f"{name}: {text}") for text in list(warnings)[:1])
