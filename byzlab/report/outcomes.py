"""What became of each client's update in a round, set against who was attacking."""

from collections.abc import Iterable
from functools import cache, partial

from byzlab.report.names import Names
from byzlab.report.palette import COLOURS
from byzlab.report.reading import Row, Run

HONEST = "Honest"
OUTCOMES = {
    "No update": "white",
    "Honest, kept": "#E4E4E4",
    "Flagged, but kept": COLOURS[5],
    "Attacker, excluded": COLOURS[0],
    "Attacker, kept": "#A63603",
    "Honest, excluded": COLOURS[3],
}


_BY_GRAVITY = (
    *("Honest, kept", "Flagged, but kept", "Honest, excluded"),
    *("Attacker, excluded", "Attacker, kept"),
)


def gravest_outcomes(rows: Iterable[Row]) -> dict[int, str]:
    """One outcome for each client in several rounds. Any round of attack outranks the others."""
    gravest: dict[int, tuple[bool, int]] = {}
    for row in rows:
        attackers = set(row["attackers"])
        for client, outcome in outcomes_of(row).items():
            gravity = client in attackers, _BY_GRAVITY.index(outcome)
            gravest[client] = max(gravity, gravest.get(client, gravity))
    return {client: _BY_GRAVITY[place] for client, (_, place) in gravest.items()}


def outcomes_of(row: Row) -> dict[int, str]:
    attackers, excluded = set(row["attackers"]), set(row["excluded"])
    flagged = {int(c) for c, verdict in row.get("verdicts", {}).items() if verdict != "benign"}
    outcomes = {}
    for client in judged_in(row):
        truth = "Attacker" if client in attackers else HONEST
        outcomes[client] = f"{truth}, {'excluded' if client in excluded else 'kept'}"
    return outcomes | dict.fromkeys(flagged - excluded, "Flagged, but kept")


def judged_in(row: Row) -> set[int]:
    """An asynchronous round judges the replies that came in, whenever they were asked for."""
    if "staleness" in row:
        return set(map(int, row["staleness"])).difference(row.get("missing", ()))
    lost = {client for fate in ("late", "dropouts", "missing") for client in row.get(fate, ())}
    return set(row["selected"]) - lost


def roles_of(run: Run) -> dict[int, str]:
    groups, title = run.summary["roles"], cache(partial(Names().option, "attack"))
    return {
        client: title(groups.get(str(client), HONEST))
        for client in range(run.settings["num_clients"] + run.settings.get("num_fake", 0))
    }


def by_role(roles: dict[int, str]) -> list[int]:
    return sorted(roles, key=lambda client: (roles[client] != HONEST, roles[client]))
