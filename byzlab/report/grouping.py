"""Sorting runs into cells, so that nothing but seeds is ever averaged."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from byzlab.config.options import DEFENCE_GROUPS
from byzlab.errors import InputError
from byzlab.report.cases import NamedCases
from byzlab.report.keys import (
    ABSENT,
    ATTACK_GROUPS,
    METHOD_GROUPS,
    Labels,
    group_of,
    is_case,
    label_of,
    sort_key,
)
from byzlab.report.reading import Run
from byzlab.report.versions import group_by

_ATTACK_KEYS = (*ATTACK_GROUPS, "num_byzantine")


def labels_of(run: Run, keys: Sequence[str]) -> Labels:
    return tuple(label_of(run, key) for key in keys)


def relabel(keys: Sequence[str], labels: Labels, changes: Mapping[str, str]) -> Labels:
    return tuple(changes.get(key, label) for key, label in zip(keys, labels, strict=True))


def split(runs: Iterable[Run], keys: Sequence[str]) -> dict[Labels, list[Run]]:
    return group_by(runs, lambda run: labels_of(run, keys))


def seeds_of_one_setup(runs: Sequence[Run]) -> list[Run]:
    """The runs of one cell. A failure under settings that have since been changed is dropped."""
    completed = [run for run in runs if not run.failed]
    if keys := differing(completed):
        key = next(
            (k for k in NamedCases(completed).keys if len(split(completed, [k])) > 1), keys[0]
        )
        values = _values(completed, key)
        raise InputError(
            f"runs that would be averaged differ in {_listed(keys)}: add {key} to --rows or "
            f"--cols, or choose one of {', '.join(values)} as in "
            f"--where {shlex.quote(f'{key}={values[-1]}')}"
        )
    model = max(completed or runs, key=lambda run: run.requested)
    return [run for run in runs if run.setup == model.setup]


def differing(runs: Sequence[Run]) -> list[str]:
    """The keys that tell these runs apart, seed aside. An option stands for its own parameters."""
    setups = list({run.setup: run for run in runs}.values())
    if len(setups) < 2:
        return []
    common = frozenset.intersection(*(run.setup for run in setups))
    varying = {key for run in setups for key, _ in run.setup - common}
    in_order = dict.fromkeys(key for run in setups for key in run.settings if key in varying)
    groups, keys = list[str](), list[str]()
    for key in in_order:
        if key == "f" and all(r.settings["f"] == r.settings.get("num_byzantine") for r in setups):
            continue
        steps = key.removesuffix(".name").split(".")
        owners = [".".join([*steps[:depth], "name"]) for depth in range(1, len(steps))]
        if key == "num_byzantine":  # A scenario's groups decide it.
            owners = [other for other in in_order if group_of(other) == "scenario"]
        options = split(setups, owners).values()
        if any(len({run.settings.get(key, ABSENT) for run in same}) > 1 for same in options):
            (groups if key.endswith(".name") else keys).append(key.removesuffix(".name"))
    return sorted(groups, key=lambda group: group.count(".")) + keys


def unshown_differences(runs: Sequence[Run], shown: Sequence[str]) -> list[str]:
    """Notes on the settings that set these runs apart, besides the keys that a table shows."""
    completed = [run for run in runs if not run.failed]
    covered = {key.removesuffix(".name") for key in shown}
    if "attack" in covered:
        covered.add("scenario")
    keys = [key for key in differing(completed) if key not in covered]
    if keys and (named := list(filter(is_case, shown))):
        cases = NamedCases(completed)
        for case in named:  # A name accounts for what its case sets, if that is always the same.
            loose = {key for same in split(completed, [case]).values() for key in differing(same)}
            keys = [key for key in keys if key in loose or not cases.sets(case, key)]
    return [f"cells also differ in {key} ({', '.join(_values(completed, key))})" for key in keys]


def version_differences(runs: Sequence[Run]) -> Iterator[tuple[str, list[Run]]]:
    """Each part, file or variable that these runs used in several versions, with those runs."""
    versions = {
        run: {**run.sources, **{f"${k}": v for k, v in run.summary.get("environment", {}).items()}}
        for run in runs
        if not run.failed
    }
    for part in sorted({part for used in versions.values() for part in used} - {"all"}):
        users = [run for run, used in versions.items() if part in used]
        if len({versions[run][part] for run in users}) == 1:
            continue
        group = "dataset" if part == "data" else part
        for (option,), same in split(users, [group]).items():
            for alike in group_by(same, partial(_code_of, group)).values():
                if len({versions[run][part] for run in alike}) > 1:
                    yield part if option == ABSENT else f"{group}={option}", alike


def choose_layout(
    runs: Sequence[Run], rows: Sequence[str] | None, cols: Sequence[str] | None, cases: NamedCases
) -> tuple[list[str], list[str]]:
    """Fill in whichever of rows and columns is None, so that each cell holds one setup."""
    given = {*(rows or ()), *(cols or ())}

    named = set(map(cases.owner, cases.keys)) - set(map(cases.owner, given))

    def varying(*keys: str) -> list[str]:
        return [k for k in keys if k not in given and (k in named or len(split(runs, [k])) > 1)]

    down = varying(*DEFENCE_GROUPS) if rows is None else list(rows)
    across = varying("attack") if cols is None else list(cols)
    completed = [run for run in runs if not run.failed]
    while True:
        down, across = cases.completed(down, across), cases.completed(across, down)
        if rows is not None and cols is not None:
            break
        clashes = map(differing, split(completed, down + across).values())
        wanted = chain(_for_names(completed, cases, down + across), *clashes)
        if (key := next((key for key in wanted if key not in down + across), None)) is None:
            break
        is_method = group_of(key) in METHOD_GROUPS or (is_case(key) and not down)
        has_name = any(cases.sets(case, key) for case in down)
        if rows is None and (cols is not None or is_method or has_name):
            kin = [
                at + 1 for at, other in enumerate(down) if cases.group_of(other) == group_of(key)
            ]
            down.insert(max(kin, default=len(down)), key)  # A parameter follows its option.
        elif key.startswith(("attack.", "scenario.")) or any(cases.sets(c, key) for c in across):
            across.append(key)
        elif rows is not None or key in _ATTACK_KEYS or not across:
            across.insert(0, key)
        else:
            down.insert(0, key)
    if not down and rows is None and "aggregator" not in across:
        down = ["aggregator"]
    if not across and cols is None and "attack" not in down:
        across = ["attack"]
    return down, across


def _for_names(runs: Sequence[Run], cases: NamedCases, placed: Sequence[str]) -> Iterator[str]:
    """The names that go with no key in `placed`, and the keys that label their unnamed cases."""
    for case in cases.keys:
        if case not in placed and not cases.is_spelt_out(case, placed):
            yield cases.owner(case) or case
        elif case in placed and not cases.owner(case) and (ABSENT,) in split(runs, [case]):
            yield from (key for key in differing(runs) if cases.sets(case, key))


def methods_among(rows: Sequence[str], cols: Sequence[str], cases: NamedCases) -> list[str]:
    """The keys that distinguish methods, which decide a table's bold and a figure's lines."""
    for axis in (rows, cols):
        if methods := [key for key in axis if cases.group_of(key) in METHOD_GROUPS]:
            return methods
    return [key for key in rows if key != "metric"]


def _code_of(group: str, run: Run) -> frozenset[object]:
    return frozenset((key, run.settings[key]) for key in run.code_keys if group_of(key) == group)


def _values(runs: Iterable[Run], key: str) -> list[str]:
    labels = sorted(split(runs, [key]), key=lambda labels: sort_key([key], labels, {}))
    present = [label for (label,) in labels if label != ABSENT]
    return present if len(present) > 1 else [label for (label,) in labels]


def _listed(keys: Sequence[str], shown: int = 4) -> str:
    more = f" and {len(keys) - shown} more" if len(keys) > shown else ""
    return ", ".join(keys[:shown]) + more
