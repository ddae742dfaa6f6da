"""What an audit's page leads with: each audited defence's worst case, and how it was found."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from byzlab.config.options import DEFENCE_GROUPS, option_node
from byzlab.errors import InputError
from byzlab.report.captions import counted
from byzlab.report.cells import NO_RESULT, Cell
from byzlab.report.commands import command_of, from_anywhere
from byzlab.report.grouping import differing, split, version_differences
from byzlab.report.keys import ABSENT, group_of, label_of
from byzlab.report.metrics import Metric
from byzlab.report.reading import Run
from byzlab.report.versions import group_by
from byzlab.store.migrations import migrated_audit_record

_DEFENCE = ("aggregator", "pre")


@dataclass(frozen=True)
class Headline:
    defence: str
    metric: str
    worst: str
    attack: str
    clean: str | None  # without an attack, under the worst case's other conditions
    method: str
    command: str
    warnings: Sequence[str] = ()
    setting: str = ""  # what sets it apart from the page's other audits


def findings(runs: Sequence[Run], everything: Sequence[Run]) -> Iterator[Headline]:
    """A headline for each audit whose worst case is among `runs`."""
    recorded: list[tuple[Headline, Run]] = []
    for folder, beside in group_by(everything, lambda run: run.path.parent).items():
        for path in sorted(folder.glob("audit-*.json")):
            try:
                recorded += _recorded(path, beside, set(runs))
            except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
                raise InputError(f"{path} is damaged ({error!r}): run its audit again") from error
    yield from _told_apart(recorded)
    audited = [run for run in runs if label_of(run, "experiment") == "audit"]
    own_keys = [key for key in differing(audited) if group_of(key) in DEFENCE_GROUPS]
    keys = list(dict.fromkeys([*DEFENCE_GROUPS, *own_keys]))
    defences, baselines = split(audited, keys), _baselines()
    own = [key for key in defences if key[:2] not in baselines or key[2] not in ("none", ABSENT)]
    for labels in own or defences:
        shown = (
            f"{k}={v}"
            for k, v in zip(keys[1:], labels[1:], strict=True)
            if v not in ("none", ABSENT)
        )
        if finding := _finding(" ".join([labels[0], *shown]), defences[labels]):
            has_namesake = any(other.defence == finding.defence for other, _ in recorded)
            yield replace(finding, setting="fixed attacks" * has_namesake)


def _told_apart(audits: Sequence[tuple[Headline, Run]]) -> Iterator[Headline]:
    """Each headline with the settings in which its first run differs from the other audits'."""
    shared = [k for k in differing([run for _, run in audits]) if group_of(k) not in _DEFENCE]
    for headline, run in audits:
        namesakes = [other for each, other in audits if each.defence == headline.defence]
        keys = list(dict.fromkeys([*shared, *differing(namesakes)]))
        twins = [other for other in namesakes if other.setup == run.setup]
        keys += ["seed"] * (len(split(twins, ["seed"])) > 1)
        words = [f"{key}={label}" for key in keys if (label := label_of(run, key)) != ABSENT]
        if len(copies := split(twins, ["seed"])[label_of(run, "seed"),]) > 1:
            above = os.path.commonpath([copy.path.parent for copy in copies])
            words.append(f"in {os.path.relpath(run.path.parent, above)}")
        yield replace(headline, setting=", ".join(words))


def _recorded(
    path: Path, beside: Sequence[Run], chosen: set[Run]
) -> Iterator[tuple[Headline, Run]]:
    """What `byzlab audit` found. The record is named for its first run without an attack."""
    record = migrated_audit_record(json.loads(path.read_bytes()))
    settings = path.stem.removeprefix("audit-")
    defence, name, attack, command = (record[k] for k in ("defence", "metric", "attack", "command"))
    first = next((run for run in beside if run.path.name.startswith(f"{settings}-")), None)
    if first is None:
        return
    command = from_anywhere(command, first)
    kin = [run for run in beside if _federation(run) == _federation(first)]
    worst = [run for run in kin if label_of(run, "attack") == attack.split()[0]]
    if chosen.isdisjoint(worst or kin):
        return
    if _is_outdated(record, first, kin, beside):
        method = "Its audit was of an earlier version of the code or data: run it again."
        yield Headline(defence, name.capitalize(), "unknown", attack, None, method, command), first
        return
    form = "{:.1%}" if Metric.of(name, kin, {}).scale == 100 else "{:.4g}"
    scores = (
        "destroyed" if record[k] is None else form.format(record[k]) for k in ("worst", "clean")
    )
    method = (
        f"{record['account']} It is the worst found in {counted(record['attacks_tried'], 'attack')}"
        f", over {counted(len(record['seeds']), 'seed')}. Another attack may do more harm."
    )
    if (certified := record.get("certified")) is not None:
        method += f" Its certificate proves that none can go below {form.format(certified)}."
    if record["late"] is not None:
        method += f" Over the last fifth of the rounds it is {form.format(record['late'])}."
    if record["setting"] is not None:
        method += f" Setting: {record['setting']}."
    worst_score, clean_score = scores
    shown = worst_score, attack, clean_score, method, command, record["warnings"]
    yield Headline(defence, name.capitalize(), *shown), first


def _federation(run: Run) -> set[tuple[str, Any]]:
    """The run's settings, without the attack and the seed."""
    return {item for item in run.setup if group_of(item[0]) != "attack"}


def _is_outdated(
    record: dict[str, Any], first: Run, kin: Sequence[Run], beside: Sequence[Run]
) -> bool:
    """Whether its runs have been redone, or other versions of their parts were asked for since."""
    if "source_hash" in record:
        is_redone = record["source_hash"] != first.summary["source_hash"]
    else:
        clean = [r for r in kin if r.setup == first.setup and r.settings["seed"] in record["seeds"]]
        scores = [run.summary.get(record["metric"]) for run in clean]
        is_redone = None not in scores and not math.isclose(fmean(scores), record["clean"] or 0)  # type: ignore[arg-type]
    later = [run for run in beside if run.requested > first.requested]
    same_rule = [run for run in later if _defence_of(run) == _defence_of(first)]
    return is_redone or any(first in runs for _, runs in version_differences([first, *same_rule]))


def _defence_of(run: Run) -> list[str]:
    return [label_of(run, group) for group in DEFENCE_GROUPS]


def _finding(defence: str, runs: Sequence[Run]) -> Headline | None:
    metric = Metric.of(None, runs, {})
    cells = [
        Cell.measure(metric, seeds) for seeds in group_by(runs, lambda run: run.setup).values()
    ]
    if not (known := [cell for cell in cells if cell.status not in {*NO_RESULT, "n/a"}]):
        return None
    if not metric.sign:
        return None
    worst = min(known, key=lambda cell: cell.merit)
    seeds = [run for run in worst.members if run.crashed or not run.failed]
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
    if failed := sum(cell.status == "failed" for cell in cells):
        method += f" {failed} more failed to run, and are not counted."
    if illegal := sum(cell.status == "illegal" for cell in cells):
        method += f" {illegal} more did not apply."
    where = "".join(f", {key}={label_of(example, key)}" for key in conditions)
    attack = label_of(example, "attack") + where
    command = from_anywhere(command_of(example.config), example)
    return Headline(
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
        else cell.metric.format(cell.mean)
        + " (diverged)" * bool(cell.diverged)
        + " (crashed)" * bool(cell.crashed)
    )


def _baselines() -> set[tuple[str, str]]:
    cases = option_node("experiment", "audit")["experiment"].get("baselines", ())
    return {(name, case["pre"]) for case in cases for name in case["aggregator"].split(",")}
