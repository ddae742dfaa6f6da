"""What the page shows of each run, within a budget that keeps the file small enough to mail."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from byzlab.errors import InputError
from byzlab.report.commands import command_of, from_anywhere, overrides_of
from byzlab.report.courses import course_of
from byzlab.report.graph import is_gossip
from byzlab.report.grouping import differing
from byzlab.report.keys import ABSENT, label_of
from byzlab.report.merging import outline
from byzlab.report.metrics import Metric
from byzlab.report.overview import results_of
from byzlab.report.page.clients import client_data
from byzlab.report.page.graph import graph_data
from byzlab.report.page.packing import packed, short
from byzlab.report.reading import Row, Run

logger = logging.getLogger(__name__)

CLIENT_BYTES = 7_000_000  # for all the runs' clients together
_CURVE_POINTS = 150_000  # likewise, for each field
_RUNS_IN_A_BLOCK = 50  # They are packed together, and unpacked when one is opened.
_LEFT_OUT = "Its clients are left out to keep this file small: run byzlab report on its folder."


@dataclass
class RunData:
    runs: list[Run]  # in the order of their numbers
    blocks: dict[str, str] = field(default_factory=dict)  # packed, by the id of their element
    per_block: int = _RUNS_IN_A_BLOCK


def run_data(runs: Sequence[Run], root: Path, fields: Sequence[str]) -> RunData:
    """Pack the runs, each setup's first seed first, since the size budget may run out."""
    turns: dict[object, Iterator[int]] = defaultdict(count)
    by_seed = sorted(runs, key=lambda run: run.settings.get("seed", 0))
    data = RunData(sorted(by_seed, key=lambda run: next(turns[run.setup])))
    keys, room = differing(runs), CLIENT_BYTES
    points = max(30, min(1000, _CURVE_POINTS // len(runs)))
    overrides = {run: overrides_of(run.config) for run in runs}
    shared = set.intersection(*map(set, overrides.values()))
    block, unread = [], []
    for number, run in enumerate(data.runs):
        record = _facts(run, root)
        own = {key: f"{key}={label}" for key in keys if (label := label_of(run, key)) != ABSENT}
        own |= {line.partition("=")[0]: line for line in overrides[run] if line not in shared}
        record["settings"] = [line for key, line in own.items() if key != "seed"]
        record["command"] = from_anywhere(command_of(run.config, overrides[run]), run)
        try:
            rows = [] if run.failed else run.rounds()
        except InputError as error:
            record["warnings"].append(str(error))
            unread.append(error)
            rows = []
        headline = run.summary.get("headline", "loss")  # A failed run has none.
        record["curves"] = _curves(run, rows, [headline, *fields, "loss"], points)
        if run.failed:
            record["noClients"] = "This run has no result."
        elif not (rows and "selected" in rows[0] and "roles" in run.summary):
            record["noClients"] = "This run's folder has no log of its clients."
        elif room <= 0:
            record["noClients"] = _LEFT_OUT
        else:
            try:
                text = packed(graph_data(run) if is_gossip(run) else client_data(run, rows))
            except InputError as error:
                record["noClients"] = f"Its graph is not drawn: {error}."
            else:
                data.blocks[f"clients-{number}"] = text
                room -= len(text) + 80  # and its tags
        block.append(record)
        if len(block) == data.per_block or number == len(runs) - 1:
            data.blocks[f"runs-{number // data.per_block}"], block = packed(block), []
    if unread:
        logger.warning(
            "report.html lacks the rounds of %d runs. The first: %s", len(unread), unread[0]
        )
    return data


def _facts(run: Run, root: Path) -> dict[str, Any]:
    inner = run.path.relative_to(root) if run.path != root else Path(run.path.resolve().name)
    return {
        "seed": label_of(run, "seed"),
        "status": run.ending,
        "divergedAt": run.summary["rounds"] if run.status == "diverged" else None,
        "warnings": [str(run.summary.get("error"))] if run.failed else run.warnings,
        "results": [] if run.failed else list(results_of(run)),
        "folder": inner.as_posix(),
    }


def _curves(run: Run, rows: Sequence[Row], fields: Iterable[str], points: int) -> dict[str, Any]:
    curves = {}
    for name in dict.fromkeys(fields):
        metric = Metric.of(name, [run], {})
        course, diverged_at, ruined = course_of(run, rows, metric)
        if len(course) > points:  # A span gives up to three points.
            course = [course[at] for at in outline([y for _, y in course], points // 3)]
        if diverged_at is not None and ruined is not None:
            course.append((diverged_at, ruined))
        if course or (diverged_at is not None and name == run.summary["headline"]):
            x, y = [int(x) for x, _ in course], [short(y, 4) for _, y in course]
            curves[name] = {"title": metric.title, "x": x, "y": y}
    return curves
