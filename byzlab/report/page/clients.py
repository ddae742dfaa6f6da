"""What the page shows of one run's clients, round by round."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from byzlab.report.merging import MOST_COLUMNS, spans
from byzlab.report.outcomes import (
    HONEST,
    OUTCOMES,
    by_role,
    gravest_outcomes,
    judged_in,
    outcomes_of,
    roles_of,
)
from byzlab.report.page.packing import short
from byzlab.report.reading import Row, Run

_MOST_CLIENTS = 300
_MOST_LAYERS = 12
_CODES = {outcome: code for code, outcome in enumerate(OUTCOMES)}

Numbers = Mapping[str, Any]  # by client id


def client_data(run: Run, rows: Sequence[Row]) -> dict[str, Any]:
    """Grids with a row for each client, and a column for each round or span of rounds."""
    columns, roles = spans(rows, MOST_COLUMNS), roles_of(run)
    everyone = by_role(roles)
    others = _some([c for c in everyone if roles[c] != HONEST], _MOST_CLIENTS // 2)
    honest = _some([c for c in everyone if roles[c] == HONEST], _MOST_CLIENTS - len(others))
    clients = honest + others
    outcomes = list(map(gravest_outcomes, columns))
    logged = [list(map(_by_client, column)) for column in columns]

    def layer(name: str) -> list[list[float | None]]:
        merged = [_most_unusual([each.get(name, {}) for each in column]) for column in logged]
        return [[short(column.get(key), 3) for column in merged] for key in map(str, clients)]

    names = list(dict.fromkeys(name for column in logged for each in column for name in each))
    is_merged, has_verdicts = len(columns) < len(rows), any(row.get("verdicts") for row in rows)
    return {
        "ids": clients,
        "roles": [roles[client] for client in clients],
        "attackers": sorted(set(clients).intersection(run.summary.get("byzantine", ()))),
        "rounds": [column[0]["round"] for column in columns],
        "span": len(columns[0]),
        "of": {"clients": len(everyone), "rounds": rows[-1]["round"]},
        "outcomes": [[_CODES[o.get(client, "No update")] for o in outcomes] for client in clients],
        "counts": _counts(columns, clients) if is_merged else None,
        "verdicts": [[_verdicts(column, c) for column in columns] for c in clients]
        if has_verdicts
        else None,
        "layers": [(name, layer(name)) for name in names if name[:5] != "norm "][:_MOST_LAYERS],
        "norms": [(name[5:], layer(name)) for name in names if name[:5] == "norm "],
    }


def _some(clients: Sequence[int], most: int) -> list[int]:
    return [span[-1] for span in spans(clients, most)]


def _counts(columns: Sequence[Sequence[Row]], clients: Sequence[int]) -> list[list[dict[int, int]]]:
    """How many of a column's rounds had each outcome."""
    outcomes = [list(map(outcomes_of, column)) for column in columns]
    return [
        [Counter(_CODES[o.get(client, "No update")] for o in column) for column in outcomes]
        for client in clients
    ]


def _verdicts(column: Sequence[Row], client: int) -> str:
    given = (row.get("verdicts", {}).get(str(client)) for row in column)
    return ", ".join(dict.fromkeys(filter(None, given)))


def _most_unusual(rounds: Sequence[Numbers]) -> Numbers:
    """Of each client's values, the one furthest from its round's median. A mean would dilute it."""
    if len(rounds) == 1:
        return rounds[0]
    furthest: dict[str, tuple[float, float]] = {}
    for logged in rounds:
        numbers = {
            c: v for c, v in logged.items() if isinstance(v, int | float) and math.isfinite(v)
        }
        usual = median(numbers.values()) if numbers else 0
        for client, value in numbers.items():
            entry = abs(value - usual), value
            furthest[client] = max(entry, furthest.get(client, entry))
    return {client: value for client, (_, value) in furthest.items()}


def _by_client(row: Row) -> dict[str, Numbers]:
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
