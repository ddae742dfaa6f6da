"""Named cases as keys of a table: `case`, or `case.AXIS` where several axes have names."""

from collections.abc import Collection, Iterable, Sequence

from byzlab.errors import InputError
from byzlab.report.keys import (
    ABSENT,
    ATTACK_GROUPS,
    CASE,
    METHOD_GROUPS,
    Labels,
    Where,
    group_of,
    is_case,
    label_of,
    sort_key,
)
from byzlab.report.reading import Run

_OF_AN_ATTACK = {*ATTACK_GROUPS, "num_byzantine", "num_fake", "f"}


class NamedCases:
    """The names that these runs have, and the settings that the names stand for."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._settings: dict[str, set[str]] = {}
        self._places: dict[str, dict[str, tuple[int, ...]]] = {}
        for run in sorted((run for run in runs if run.cases), key=lambda run: run.requested):
            for key, cases in [(CASE, run.cases), *((f"{CASE}.{c.axis}", [c]) for c in run.cases)]:
                self._settings.setdefault(key, set()).update(k for c in cases for k in c.keys)
                self._places.setdefault(key, {})[label_of(run, key)] = tuple(c.place for c in cases)
        axes = [key for key in self._settings if key != CASE]
        owners = {self.owner(key) for key in axes}
        is_one = len(axes) == 1 or (len(owners) == 1 and None not in owners)
        self.keys = [CASE] if is_one else axes

    def owner(self, key: str) -> str | None:
        """The group whose options these names refine. None for conditions, such as partitions."""
        groups = set(map(group_of, self._settings.get(key, ())))
        if method := next((group for group in METHOD_GROUPS if group in groups), None):
            return method
        return "attack" if groups <= _OF_AN_ATTACK and groups & {*ATTACK_GROUPS} else None

    def group_of(self, key: str) -> str:
        return self.owner(key) or group_of(key)

    def sets(self, key: str, setting: str) -> bool:
        """Whether the cases under `key` set this setting, or choose the option that has it."""
        return any(f"{setting}.".startswith(f"{own}.") for own in self._settings.get(key, ()))

    def completed(self, keys: Sequence[str], others: Collection[str] = ()) -> list[str]:
        """One side's keys, with the names beside their group and the group beside its names."""
        given, whole = {*keys, *others}, list[str]()
        if CASE in given and self.keys not in ([CASE], []):
            raise InputError(f"several lists of cases have names: choose {' or '.join(self.keys)}")
        for key in keys:
            if (owner := self.owner(key)) and owner not in {*given, *whole}:
                whole.append(owner)
            whole.append(key)
            whole += (
                case
                for case in self.keys
                if self.owner(case) == key and not self.is_spelt_out(case, given)
            )
        return whole

    def ordered(self, keys: Sequence[str], places: Iterable[Labels], where: Where) -> list[Labels]:
        """Named cases come after the rest, in their experiment's order, unless a filter has one."""
        order = {key: [ABSENT, *sorted(p, key=p.__getitem__)] for key, p in self._places.items()}

        def depth(at: int) -> float:
            owner = self.owner(keys[at])
            return keys.index(owner) - 0.5 if owner in keys and owner not in where else at

        turns = sorted(range(len(keys)), key=depth)
        first = [keys[at] for at in turns]
        return sorted(
            places,
            key=lambda place: sort_key(first, [place[at] for at in turns], {**order, **where}),
        )

    def is_spelt_out(self, case: str, given: Collection[str]) -> bool:
        """Whether the user has placed these names, or asked for a parameter that they stand for."""
        if (owner := self.owner(case)) is None:
            return any(
                self._places.get(key) == self._places[case] or self.sets(case, key) for key in given
            )
        return any(
            self.owner(key) == owner if is_case(key) else "." in key and key in self._settings[case]
            for key in given
        )
