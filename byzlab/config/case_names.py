"""The names of an experiment's cases. They are stored with a run, and are no part of its hash."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from byzlab.errors import InputError

STORED_AS = "named_cases"  # under `experiment`, by axis


class CaseName(NamedTuple):
    axis: str
    name: str
    place: int  # in its axis, which orders a table's rows
    keys: tuple[str, ...]  # the settings that any case of its axis sets


class Claim(NamedTuple):
    case: CaseName
    applied: float  # the share of the case's overrides that the run has a setting for


def checked_name(name: Any, where: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{where}: a case's name must be text in quotes, not {name!r}")
    return " ".join(name.split())


def agreed_names(claims: Iterable[Claim]) -> list[CaseName]:
    """The names of a run, which several cases may give.

    A rule that lacks the ablated parameter is the same run in every case, and takes no name.
    """
    by_axis: dict[str, dict[str, Claim]] = defaultdict(dict)
    exact: dict[str, str] = {}
    for claim in claims:
        axis, name = claim.case.axis, claim.case.name
        by_axis[axis].setdefault(name, claim)
        if claim.applied == 1 and exact.setdefault(axis, name) != name:
            raise InputError(
                f"the cases '{exact[axis]}' and '{name}' give the same run: "
                "change the settings of one, or remove it"
            )
    alone = (claim for rivals in by_axis.values() if len(rivals) == 1 for claim in rivals.values())
    return [claim.case for claim in alone if claim.applied]


def with_names(config: Mapping[str, Any], cases: Iterable[CaseName]) -> dict[str, Any]:
    stored = {c.axis: {"name": c.name, "place": c.place, "keys": list(c.keys)} for c in cases}
    if not stored:
        return dict(config)
    return {**config, "experiment": {**(config.get("experiment") or {}), STORED_AS: stored}}


def names_in(config: Mapping[str, Any]) -> list[CaseName]:
    """None of them, if a user's own notes have that key."""
    stored = (config.get("experiment") or {}).get(STORED_AS)
    cases = []
    for axis, case in stored.items() if isinstance(stored, dict) else ():
        match case:
            case {"name": str(name), "place": int(place), "keys": list(keys)}:
                cases.append(CaseName(str(axis), name, place, tuple(map(str, keys))))
    return cases
