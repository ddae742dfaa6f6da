"""Config keys as the user names them: their values, their order, and filters on them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from byzlab.config.options import DEFENCE_GROUPS
from byzlab.errors import InputError, unknown
from byzlab.report.reading import Run

Labels = tuple[str, ...]
Where = Mapping[str, Any]  # key -> a value or a list of them; "key!" excludes them

ABSENT = "–"
CASE = "case"
# The groups that choose a method, as opposed to the conditions that it is tested under.
METHOD_GROUPS = (
    *DEFENCE_GROUPS,
    *("selection", "server", "instructions", "collection", "algorithm", "compression"),
)
ATTACK_GROUPS = ("attack", "scenario")
_FIRST, _LAST = (ABSENT, "none", "mean"), ("oracle",)
# A table lists these groups' options side by side, so filtering one's parameter keeps the others.
_COMPARED = ("aggregator", "pre", "repair", "attack", "scenario")


def group_of(key: str) -> str:
    return key.partition(".")[0]


def is_case(key: str) -> bool:
    return group_of(key) == CASE


def value_of(run: Run, key: str) -> Any:
    """A group stands for its option, and `attack` for the scenario if there is one."""
    settings = run.settings
    if key in ("attack", "scenario"):
        scenario = run.config.get("scenario") or {}
        name = scenario.get("name", "none")
        if name == "none":
            name = "+".join(k for k, node in scenario.items() if isinstance(node, dict)) or "none"
        if name != "none" or key == "scenario":
            return name
    if key == "experiment":
        return run.experiment
    if is_case(key):
        return ", ".join(c.name for c in run.cases if key in (CASE, f"{CASE}.{c.axis}")) or ABSENT
    return settings.get(key, settings.get(f"{key}.name", ABSENT))


def label_of(run: Run, key: str) -> str:
    return spell(value_of(run, key))


def answers_to(run: Run, key: str) -> set[str]:
    """The values by which a filter finds the run. Each of its cases' names is one."""
    return {label_of(run, key), *(case.name for case in run.cases if key == CASE)}


def split_list(text: str, item: str, known: Collection[str]) -> list[str]:
    """Each match of the pattern `item`, except that a known name stays whole, commas and all."""
    spans, items = [match.span() for match in re.finditer(item, text)], []
    while spans:
        start = spans[0][0]
        last = max((n for n, (_, end) in enumerate(spans) if text[start:end] in known), default=0)
        items.append(text[start : spans[last][1]])
        spans = spans[last + 1 :]
    return items


def spell(value: Any) -> str:
    """A value as it is typed on the command line."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, tuple | list):
        return f"[{','.join(map(spell, value))}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def check_keys(runs: Sequence[Run], keys: Iterable[str]) -> None:
    known = {"experiment", "attack", "scenario"}.union(*(run.settings for run in runs))
    known |= {key.removesuffix(".name") for key in known}
    known |= {key for run in runs for case in run.cases for key in (CASE, f"{CASE}.{case.axis}")}
    for key in keys:
        if key not in known:
            raise unknown("key", key, known)


def sort_key(keys: Sequence[str], labels: Sequence[str], where: Where) -> list[Any]:
    """The order of a filter's values; else baselines first, numbers by size, the oracle last."""
    ranks = []
    for key, label in zip(keys, labels, strict=True):
        listed, plain = _choices(where.get(key, ())), _plain(label)
        try:
            natural: list[Any] = ["", float(label)]
        except ValueError:
            pieces = re.split(r"(\d+)", label.lower())
            natural = [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
        place = listed.index(plain) if plain in listed else len(listed)
        ranks.append((place, (label in _LAST) - (label in _FIRST), natural))
    return ranks


def matching(runs: Iterable[Run], where: Where) -> list[Run]:
    kept = list(runs)
    for condition, values in where.items():
        key, choices = condition.removesuffix("!"), _choices(values)
        found = {run for run in kept if any(_plain(x) in choices for x in answers_to(run, key))}
        kept = [run for run in kept if (run in found) == (key == condition)]
    return kept


def narrow(runs: Sequence[Run], where: Where) -> list[Run]:
    """Like `matching`, but `aggregator.tau=10` keeps the aggregators that have no tau."""
    kept = set(runs)
    for condition, values in where.items():
        key = condition.removesuffix("!")
        passed, group = set(matching(runs, {condition: values})), group_of(key)
        if group in _COMPARED and key not in (group, f"{group}.name"):
            owners = {label_of(run, group) for run in runs if key in run.settings}
            passed.update(run for run in runs if label_of(run, group) not in owners)
        kept &= passed
    return [run for run in runs if run in kept]


def select(runs: Sequence[Run], where: Where) -> list[Run]:
    """`narrow` for a filter that the user has just typed: a misspelt key or value is an error."""
    check_keys(runs, (condition.removesuffix("!") for condition in where))
    for condition, values in where.items():
        key = condition.removesuffix("!")
        present = {label for run in runs for label in answers_to(run, key)}
        for choice in set(_choices(values)).difference(map(_plain, present)):
            raise unknown(key, choice, present)
    if not (kept := narrow(runs, where)):
        raise InputError(f"no run has {describe(where)}")
    return kept


def fixed_values(where: Where) -> dict[str, str]:
    """The keys that a filter pins to one value."""
    allowed = {key: _choices(values) for key, values in where.items() if not key.endswith("!")}
    return {key: choices[0] for key, choices in allowed.items() if len(choices) == 1}


def describe(where: Where) -> str:
    return " ".join(f"{key}={','.join(_choices(values))}" for key, values in where.items())


def _choices(values: Any) -> list[str]:
    return [_plain(spell(v)) for v in (values if isinstance(values, list | tuple) else [values])]


def _plain(label: str) -> str:
    """One spelling for 1e-1 and 0.10, and for True and true."""
    try:
        return spell(float(label))
    except ValueError:
        return label.lower() if label.lower() in ("true", "false", "null") else label
