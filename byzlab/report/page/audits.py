"""What an audit's page leads with: each audited defence's worst case, and how it was found."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from byzlab.config.options import option_node
from byzlab.errors import InputError
from byzlab.report.captions import counted
from byzlab.report.cells import NO_RESULT, Cell
from byzlab.report.commands import command_of
from byzlab.report.grouping import differing, split
from byzlab.report.keys import ABSENT, group_of, label_of
from byzlab.report.metrics import Metric
from byzlab.report.reading import Run
from byzlab.report.versions import group_by


@dataclass(frozen=True)
class Finding:
    defence: str
    metric: str
    worst: str
    attack: str
    clean: str | None  # without an attack, under the worst case's other conditions
    method: str
    command: str


def findings(runs: Sequence[Run]) -> Iterator[Finding]:
    for folder in dict.fromkeys(run.path.parent for run in runs):
        yield from map(_recorded, sorted(folder.glob("audit-*.json")))
    audited = [run for run in runs if label_of(run, "experiment") == "audit"]
    own_keys = [key for key in differing(audited) if key.startswith(("aggregator.", "pre."))]
    keys = ["aggregator", "pre", *own_keys]
    defences, baselines = split(audited, keys), _baselines()
    for labels in [labels for labels in defences if labels[:2] not in baselines] or defences:
        shown = (
            f"{k}={v}"
            for k, v in zip(keys[1:], labels[1:], strict=True)
            if v not in ("none", ABSENT)
        )
        if finding := _finding(" ".join([labels[0], *shown]), defences[labels]):
            yield finding


def _recorded(path: Path) -> Finding:
    """What `byzlab audit` found."""
    try:
        record = json.loads(path.read_bytes())
        name, form = record["metric"], "{:.1%}" if "accuracy" in record["metric"] else "{:.4g}"
        worst, clean = (record[key] for key in ("worst", "clean"))
        worst, clean = ("diverged" if v is None else form.format(v) for v in (worst, clean))
        method = (
            f"{record['account']} It is the worst of {counted(record['attacks_tried'], 'attack')}, "
            f"over {counted(len(record['seeds']), 'seed')}. Another attack may do more harm."
        )
        given = record["attack"], clean, method, record["command"]
        return Finding(record["defence"], name.capitalize(), worst, *given)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}): run its audit again") from error


def _finding(defence: str, runs: Sequence[Run]) -> Finding | None:
    metric = Metric.of(None, runs, {})
    cells = [
        Cell.measure(metric, seeds) for seeds in group_by(runs, lambda run: run.setup).values()
    ]
    if not (known := [cell for cell in cells if cell.status not in {*NO_RESULT, "n/a"}]):
        return None
    worst = min(known, key=lambda cell: cell.merit)
    seeds = [run for run in worst.members if not run.failed]
    example = min(seeds, key=lambda run: metric.sign * (metric.measure(run) or 0))
    conditions = [key for key in differing(runs) if group_of(key) not in ("attack", "scenario")]
    beside = [
        c
        for c in known
        if all(label_of(c.members[0], k) == label_of(example, k) for k in conditions)
    ]
    clean = next((cell for cell in beside if label_of(cell.members[0], "attack") == "none"), None)
    attacks = {label_of(cell.members[0], "attack") for cell in known} - {"none"}
    method = (
        f"It is the worst mean of {counted(len(known), 'set-up')}: "
        f"{counted(len(attacks), 'attack')} at the parameters that they were given, "
        f"over {counted(len(seeds), 'seed')}. "
        "A tuned or new attack may do more harm."
    )
    if failed := len(cells) - len(known):
        method += f" {failed} more failed to run, and are not counted."
    where = "".join(f", {key}={label_of(example, key)}" for key in conditions)
    attack, command = label_of(example, "attack") + where, command_of(example.config)
    return Finding(
        defence,
        metric.title,
        _text(worst),
        attack,
        _text(clean) if clean else None,
        method,
        command,
    )


def _text(cell: Cell) -> str:
    return (
        cell.status
        if cell.mean is None
        else cell.metric.format(cell.mean) + " (diverged)" * bool(cell.diverged)
    )


def _baselines() -> set[tuple[str, str]]:
    cases = option_node("experiment", "audit")["experiment"].get("baselines", ())
    return {(name, case["pre"]) for case in cases for name in case["aggregator"].split(",")}
