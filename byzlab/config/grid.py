"""From overrides and an experiment's axes to the overrides of each cell."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, chain, islice, product
from math import prod
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep

from byzlab.config.case_names import CaseName, Claim, checked_name
from byzlab.config.documents import MOST_DEPTH
from byzlab.config.limits import MOST_CELLS, check_cells
from byzlab.errors import InputError

Choice = tuple[Override, ...]  # overrides with one value each
Axis = list[Choice]


@dataclass(frozen=True)
class Case:
    overrides: Choice = ()
    name: CaseName | None = None


@dataclass(frozen=True)
class Point:
    """One cell of a grid: the parts that the experiment gives, and what replaces their keys."""

    params: Choice
    cases: Sequence[Case]
    typed: Choice
    baseline: Case = Case()  # Its overrides are among `typed`.

    @property
    def overrides(self) -> Choice:
        keys = {_key(override) for override in self.typed}
        listed = chain(self.params, *(case.overrides for case in self.cases))
        return (*(o for o in listed if _key(o) not in keys), *self.typed)

    @property
    def named(self) -> dict[CaseName, Choice]:
        return {c.name: c.overrides for c in (*self.cases, self.baseline) if c.name}

    def claims(self, applied: Choice, is_same_run: Callable[[Choice], bool]) -> Iterator[Claim]:
        """Its cases' names, except where the user or another case has changed what is ablated."""
        values = {_key(override): override.value() for override in applied}
        for name, own in self.named.items():
            kept = [values[_key(o)] == o.value() for o in own if _key(o) in values]
            left_alone = set(name.keys).difference(map(_setting, own))
            typed = tuple(o for o in self.typed if _setting(o) not in left_alone)
            is_intact = len(typed) == len(self.typed) or is_same_run(
                replace(self, typed=typed).overrides
            )
            if all(kept) and is_intact:
                yield Claim(name, len(kept) / len(own) if own else 1)


@dataclass(frozen=True)
class Grid:
    """What an experiment sweeps, as docs/sweeps.md describes it."""

    params: Axis = field(default_factory=lambda: [()])
    cases: list[list[Case]] = field(default_factory=list)
    baselines: list[Case] = field(default_factory=list)

    def cells(self, typed: Choice) -> Iterator[Point]:
        """Every cell for one combination of the command line's values."""
        for baseline in (Case(), *self.baselines):
            chosen = _outside(typed, baseline.overrides) + baseline.overrides
            axes = (_picked(axis, chosen) for axis in self.cases)
            for params, cases in product(self.params, product(*axes)):
                yield Point(params, cases, chosen, baseline)

    def single_cell(self, typed: Choice) -> Point:
        """A run without -m also gets its matching case, so that it equals the sweep's cell."""
        return Point((), [_picked(axis, typed)[0] for axis in self.cases], typed)


def read_grid(
    params: Mapping[str, Any], experiment: Mapping[str, Any], loader: ConfigLoader
) -> Grid:
    def axis(listed: Any, label: str, where: str) -> list[Case]:
        if not isinstance(listed, list) or not all(isinstance(c, dict) and c for c in listed):
            raise InputError(f"{where} must be a list of mappings of overrides")
        for key in (key for case in listed if "name" in case for key in map(str, case)):
            if not re.fullmatch(r"[+~]*[\w./@-]+", key, re.ASCII):
                raise InputError(
                    f"{where}: '{key}' is no setting; put a name with commas in quotes"
                )
        given = [_overrides({k: v for k, v in case.items() if k != "name"}) for case in listed]
        keys = tuple(dict.fromkeys(map(_setting, chain(*given))))
        cases: list[Case] = []
        for place, (case, overrides) in enumerate(zip(listed, given, strict=True)):
            name = None
            if "name" in case:
                name = CaseName(label, checked_name(case["name"], where), place, keys)
            cases += (Case(choice, name) for choice in expand(overrides, loader))
            check_cells(len(cases), where)
        return cases

    axes = experiment.get("cases") or {}
    if not isinstance(axes, dict):
        raise InputError("experiment.cases must give each list of cases a name")
    return Grid(
        expand(_overrides(params), loader),
        [axis(each, str(key), f"experiment.cases.{key}") for key, each in axes.items() if each],
        axis(experiment.get("baselines") or [], "baselines", "experiment.baselines"),
    )


@cache
def parse(line: str) -> Override:
    if max(accumulate((c in "[{(") - (c in ")}]") for c in line or " ")) > MOST_DEPTH:
        raise InputError(f"{line[:40]}... is nested more than {MOST_DEPTH} deep")
    return OverridesParser.create().parse_overrides([line])[0]


def expand(overrides: Iterable[Override], loader: ConfigLoader) -> Axis:
    """Every combination of the overrides' values."""
    axes = [_lines(override, loader) for override in overrides]
    check_cells(prod(map(len, axes)))
    return list(product(*(map(parse, lines) for lines in axes)))


def is_under(key: str, parents: Iterable[Override]) -> bool:
    return any(key.startswith(f"{parent.key_or_group}.") for parent in parents)


def _lines(override: Override, loader: ConfigLoader) -> list[str]:
    """The override once for each of its values."""
    line, values = str(override.input_line), override.value()
    if not override.is_sweep_override():
        return [line]
    if not override.is_discrete_sweep():
        raise InputError(f"{line} is not a list of values; try range(...)")
    if isinstance(values, RangeSweep):  # Hydra would write a shuffled one out whole.
        if values.step == 0:
            raise InputError(f"{line} has a step of 0")
        check_cells(sum(1 for _ in islice(values.range(), MOST_CELLS + 1)), line)
    sweep = replace(override, config_loader=loader)  # with which glob(...) lists a group
    if not (lines := [f"{sweep.get_key_element()}={v}" for v in sweep.sweep_string_iterator()]):
        raise InputError(f"{line} gives no values")
    return lines


def _overrides(mapping: Mapping[str, Any]) -> list[Override]:
    return [parse(f"{key}={_spelt(value)}") for key, value in mapping.items()]


def _spelt(value: Any) -> str:
    """A YAML value as it would be typed."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spelt(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_spelt, value)) + "]"
    return "null" if value is None else str(value)


def _key(override: Override) -> tuple[str, str | None]:
    return override.key_or_group, override.package


def _setting(override: Override) -> str:
    """The dotted key that the override changes."""
    return (override.package or override.key_or_group).replace("/", ".")


def _picked(cases: Sequence[Case], typed: Choice) -> list[Case]:
    """An override of the cases' first key selects the cases with that value, or replaces all."""
    values = {_key(override): override.value() for override in typed}
    is_selecting = any(_key(first) in values for case in cases for first in case.overrides[:1])

    def is_kept(case: Case) -> bool:
        if not case.overrides:  # It is only a name, for the experiment as it stands.
            return not is_selecting
        first = case.overrides[0]
        return bool(values.get(_key(first), first.value()) == first.value())

    return list(filter(is_kept, cases)) or [Case()]


def _outside(typed: Choice, baseline: Sequence[Override]) -> Choice:
    """The user's overrides that set neither a baseline's keys nor their parameters."""
    keys = {_key(override) for override in baseline}
    return tuple(o for o in typed if _key(o) not in keys and not is_under(o.key_or_group, baseline))
