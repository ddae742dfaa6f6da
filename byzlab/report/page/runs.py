"""What the page shows of each run, within a budget that keeps the file small enough to mail."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from byzlab.errors import InputError
from byzlab.report.commands import command_of, overrides_of
from byzlab.report.grouping import differing
from byzlab.report.keys import ABSENT, label_of
from byzlab.report.metrics import Metric, lookup
from byzlab.report.outcomes import HONEST, OUTCOMES, by_role, judged_in, outcomes_of, roles_of
from byzlab.report.overview import results_of
from byzlab.report.page.packing import packed
from byzlab.report.reading import Row, Run

logger = logging.getLogger(__name__)

CLIENT_BYTES = 7_000_000  # for all the runs' clients together
_CURVE_POINTS = 150_000  # likewise, for each field
_MOST_ROUNDS = _MOST_CLIENTS = 300
_MOST_LAYERS = 12
_RUNS_IN_A_BLOCK = 50  # They are packed together, and unpacked when one is opened.
_LEFT_OUT = "Its clients are left out to keep this file small: run byzlab report on its folder."
_CODES = {outcome: code for code, outcome in enumerate(OUTCOMES)}

_T = TypeVar("_T")


@dataclass
class RunData:
    runs: list[Run]  # in the order of their numbers
    blocks: dict[str, str] = field(default_factory=dict)  # packed, by the id of their element
    per_block: int = _RUNS_IN_A_BLOCK


def run_data(runs: Sequence[Run], root: Path, fields: Collection[str]) -> RunData:
    """Pack the runs, each setup's first seed first, since the size budget may run out."""
    turns: dict[object, Iterator[int]] = defaultdict(count)
    by_seed = sorted(runs, key=lambda run: run.settings.get("seed", 0))
    data = RunData(sorted(by_seed, key=lambda run: next(turns[run.setup])))
    keys, room = differing(runs), CLIENT_BYTES
    points = max(10, min(1000, _CURVE_POINTS // len(runs)))
    overrides = {run: overrides_of(run.config) for run in runs}
    shared = set.intersection(*map(set, overrides.values()))
    block, unread = [], []
    for number, run in enumerate(data.runs):
        record = _facts(run, root)
        own = {key: f"{key}={label}" for key in keys if (label := label_of(run, key)) != ABSENT}
        own |= {line.partition("=")[0]: line for line in overrides[run] if line not in shared}
        record["settings"] = [line for key, line in own.items() if key != "seed"]
        record["command"] = command_of(run.config, overrides[run])
        try:
            rows = [] if run.failed else run.rounds()
        except InputError as error:
            record["warnings"].append(str(error))
            unread.append(error)
            rows = []
        headline = run.summary.get("headline", "loss")  # A failed run has none.
        record["curves"] = _curves(run, rows, {headline, "loss", *fields}, points)
        if not (rows and "selected" in rows[0] and "roles" in run.summary):
            record["noClients"] = "This run's folder has no log of its clients."
        elif room <= 0:
            record["noClients"] = _LEFT_OUT
        else:
            data.blocks[f"clients-{number}"] = text = packed(_clients(run, rows))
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
        "warnings": [str(run.summary.get("error"))] if run.failed else run.warnings,
        "results": [] if run.failed else list(results_of(run)),
        "folder": inner.as_posix(),
    }


def _curves(run: Run, rows: Sequence[Row], fields: Collection[str], points: int) -> dict[str, Any]:
    curves = {}
    for name in sorted(fields):
        metric = Metric.of(name, [run], {})
        values = [
            (row.get("round"), value) for row in rows if (value := lookup(row, name)) is not None
        ]
        if values := _thinned(values, points):
            x, y = zip(*values, strict=True)
            curves[name] = {
                "title": metric.title,
                "x": x,
                "y": [_short(metric.scale * v, 4) for v in y],
            }
    return curves


def _clients(run: Run, every_row: Sequence[Row]) -> dict[str, Any]:
    rows, roles = _thinned(every_row, _MOST_ROUNDS), roles_of(run)
    outcomes = [outcomes_of(row) for row in rows]
    everyone = by_role(roles)
    others = _thinned([c for c in everyone if roles[c] != HONEST], _MOST_CLIENTS // 2)
    honest = _thinned([c for c in everyone if roles[c] == HONEST], _MOST_CLIENTS - len(others))
    clients = honest + others
    logged = [_by_client(row) for row in rows]

    def layer(name: str) -> list[list[float | None]]:
        columns = [values.get(name, {}) for values in logged]
        return [[_short(column.get(key), 3) for column in columns] for key in map(str, clients)]

    names = list(dict.fromkeys(name for values in logged for name in values))
    verdicts = [row.get("verdicts", {}) for row in rows]
    return {
        "ids": clients,
        "roles": [roles[client] for client in clients],
        "attackers": sorted(set(clients).intersection(run.summary.get("byzantine", ()))),
        "rounds": [row["round"] for row in rows],
        "of": {"clients": len(everyone), "rounds": len(every_row)},
        "outcomes": [[_CODES[o.get(client, "No update")] for o in outcomes] for client in clients],
        "verdicts": [[v.get(str(c), "") for v in verdicts] for c in clients]
        if any(verdicts)
        else None,
        "layers": [(name, layer(name)) for name in names if name[:5] != "norm "][:_MOST_LAYERS],
        "norms": [(name[5:], layer(name)) for name in names if name[:5] == "norm "],
    }


def _by_client(row: Row) -> dict[str, Mapping[str, Any]]:
    """A round's numbers for each client. A defence logs them by id, or as a list by row."""
    found = {"weight": row["weights"]} if "weights" in row else {}
    for name, logged in row.get("defence", {}).items():
        if isinstance(logged, list) and not all(isinstance(value, int) for value in logged):
            # Whole numbers are as likely to be ids. The rule's rows are the finite ones, by id.
            ids = sorted(judged_in(row).difference(row.get("dropped", ())))
            logged = (
                dict(zip(map(str, ids), logged, strict=True)) if len(ids) == len(logged) else None
            )
        is_by_id = isinstance(logged, dict) and all(key.isdecimal() for key in logged)
        if is_by_id and any(isinstance(value, int | float) for value in logged.values()):
            found[f"logged: {name}"] = logged
    for kind in ("last", "short", "long") if "norms" in row else ():
        found[f"norm {kind}"] = {client: norms.get(kind) for client, norms in row["norms"].items()}
    return found


def _thinned(items: Sequence[_T], most: int) -> list[_T]:
    """At most `most` evenly spaced items, including the last."""
    return list(items[:: -max(1, math.ceil(len(items) / most))][::-1])


def _short(value: Any, digits: int) -> float | None:
    is_number = isinstance(value, int | float) and math.isfinite(value)
    return float(f"{value:.{digits}g}") if is_number else None
