"""How a run departs from the set-up whose published numbers its experiment holds."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from byzlab.config.grid import Choice
from byzlab.config.settings import decisive

# They change which draws are made, or how the same numbers are computed and logged.
_FREE = ("seed", "engine", "device", "transport", "log")


def has_published_numbers(experiment: Mapping[str, Any]) -> bool:
    report = experiment.get("report")
    tables = [report, *report.values()] if isinstance(report, dict) else []
    return any(isinstance(table, dict) and table.get("published") for table in tables)


def as_published(choice: Choice, published: Iterable[Choice]) -> Choice:
    """The overrides of the closest published cell, limited to the keys that `choice` sets."""

    def agreement(cell: Choice) -> list[bool]:
        values = {override.key_or_group: override.value() for override in cell}
        return [values.get(override.key_or_group, ()) == override.value() for override in choice]

    def nearness(cell: Choice) -> tuple[int, int]:
        agreed = [o.key_or_group for o, same in zip(choice, agreement(cell), strict=True) if same]
        return sum("." not in key for key in agreed), len(agreed)  # options before parameters

    keys = {override.key_or_group for override in choice}
    return tuple(o for o in max(published, key=nearness) if o.key_or_group in keys)


def departures(config: Mapping[str, Any], published: Mapping[str, Any]) -> list[str]:
    ours, theirs = (
        {key: value for key, value in decisive(each).items() if key not in _FREE}
        for each in (config, published)
    )
    return list(_differences(ours, theirs, ""))


def _differences(ours: Any, theirs: Any, key: str) -> Iterator[str]:
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        if ours != theirs:
            yield f"{key}={_spelt(ours)} (published: {_spelt(theirs)})"
    elif ours.get("name") != theirs.get("name"):
        yield from _differences(ours.get("name"), theirs.get("name"), key)
    else:
        for name in {**theirs, **ours}:
            yield from _differences(ours.get(name), theirs.get(name), f"{key}.{name}".lstrip("."))


def _spelt(value: Any) -> str:
    return "null" if value is None else str(value)
