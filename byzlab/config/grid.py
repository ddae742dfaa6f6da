"""From overrides and an experiment's axes to the overrides of each cell."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, chain, islice, product
from math import prod
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep

from byzlab.config.documents import MOST_DEPTH
from byzlab.config.limits import MOST_CELLS, check_cells
from byzlab.errors import InputError

Choice = tuple[Override, ...]  # overrides with one value each
Axis = list[Choice]


@dataclass(frozen=True)
class Grid:
    """What an experiment sweeps, as docs/sweeps.md describes it."""

    params: Axis = field(default_factory=lambda: [()])
    cases: list[Axis] = field(default_factory=list)
    baselines: Axis = field(default_factory=list)

    def cells(self, typed: Choice) -> Iterator[Choice]:
        """Every cell for one combination of the command line's values."""
        beside = (_outside(typed, baseline) + baseline for baseline in self.baselines)
        for chosen in (typed, *beside):
            for parts in product(self.params, *(_picked(axis, chosen) for axis in self.cases)):
                yield _replaced(parts, chosen)

    def single_cell(self, typed: Choice) -> Choice:
        """A run without -m also gets its matching case, so that it equals the sweep's cell."""
        return _replaced((_picked(axis, typed)[0] for axis in self.cases), typed)


def read_grid(
    params: Mapping[str, Any], experiment: Mapping[str, Any], loader: ConfigLoader
) -> Grid:
    def axis(cases: Any, where: str) -> Axis:
        if not isinstance(cases, list) or not all(isinstance(c, dict) and c for c in cases):
            raise InputError(f"experiment.{where} must be a list of mappings of overrides")
        choices: Axis = []
        for case in cases:
            choices += expand(_overrides(case), loader)
            check_cells(len(choices), f"experiment.{where}")
        return choices

    cases = experiment.get("cases") or {}
    if not isinstance(cases, dict):
        raise InputError("experiment.cases must give each list of cases a name")
    return Grid(
        expand(_overrides(params), loader),
        [axis(listed, f"cases.{name}") for name, listed in cases.items() if listed],
        axis(experiment.get("baselines") or [], "baselines"),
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


def _picked(cases: Axis, typed: Choice) -> Axis:
    """An override of the cases' first key selects the cases with that value, or replaces all."""
    values = {_key(override): override.value() for override in typed}
    kept = [c for c in cases if values.get(_key(c[0]), c[0].value()) == c[0].value()]
    return kept or [()]


def _replaced(parts: Iterable[Choice], typed: Choice) -> Choice:
    keys = {_key(override) for override in typed}
    return (*(o for o in chain(*parts) if _key(o) not in keys), *typed)


def _outside(typed: Choice, baseline: Sequence[Override]) -> Choice:
    """The user's overrides that set neither a baseline's keys nor their parameters."""
    keys = {_key(override) for override in baseline}
    return tuple(o for o in typed if _key(o) not in keys and not is_under(o.key_or_group, baseline))
