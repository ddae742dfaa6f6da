"""What rows, columns, lines and panels are called.

A key that the report added to tell cells apart gets no column of its own: a case's name stands for
the settings that it fixes, and a parameter joins its option where it varies within that option.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from byzlab.report.cases import NamedCases
from byzlab.report.keys import ABSENT, Labels, group_of, is_case
from byzlab.report.names import Names

Pairs = list[tuple[str, str]]  # keys with their labels


class _Heading(NamedTuple):
    lead: str
    words: Pairs  # options and names
    parameters: Pairs


class Headings:
    """For the places along one side. `asked` are the keys that the user placed."""

    def __init__(
        self,
        keys: Sequence[str],
        places: Sequence[Labels],
        cases: NamedCases,
        asked: Collection[str],
        names: Names,
    ) -> None:
        self._keys, self._cases, self._asked, self._names = keys, cases, asked, names
        self._columns: dict[str, list[str]] = {k: [k] for k in keys if self._lead_of(k) == k}
        for key in keys:
            if key not in self._columns:
                self._columns[self._lead_of(key)].append(key)
        labelled = [dict(zip(keys, place, strict=True)) for place in places]
        columns = [self._column(members, labelled) for members in self._columns.values()]
        self._rows = [[column[at] for column in columns] for at in range(len(places))]

    def corner(self) -> list[str]:
        return list(map(self._names.key, self._columns))

    def stubs(self) -> list[list[str]]:
        """For each place, a text under each entry of the corner."""
        return [[self._text(each, is_alone=False) or ABSENT for each in row] for row in self._rows]

    def heads(self, without: str | None = None) -> list[list[str]]:
        """For each place, the lines of a column's heading. Parameters go under their option."""
        detailed = {each.lead for row in self._rows for each in row if each.parameters}

        def lines(heading: _Heading) -> list[str]:
            parts = [heading.words, heading.parameters][: 1 + (heading.lead in detailed)]
            return [", ".join(self._names.heading(*pair) for pair in part) for part in parts]

        return [
            [x for each in row if each.lead != without for x in lines(each)] for row in self._rows
        ]

    def phrases(self) -> list[str]:
        """For each place, a legend's entry or a panel's title."""
        phrases = []
        for row in self._rows:
            said = [each for each in row if each.words or each.parameters]
            said = [each for each in said if each.words != [("pre", "none")]] or said
            phrases.append(", ".join(self._text(each, is_alone=True) for each in said))
        return phrases

    def _lead_of(self, key: str) -> str:
        if is_case(key):
            owner = self._cases.owner(key)
            is_apart = key in self._asked and owner in self._asked
            return owner if owner and owner in self._keys and not is_apart else key
        if key in {*self._asked, "attack", *map(self._cases.owner, self._keys)}:
            return key
        if case := next((case for case in self._keys if self._cases.sets(case, key)), None):
            return self._lead_of(case)
        group = group_of(key)
        return self._lead_of(group) if group != key and group in self._keys else key

    def _column(self, members: Sequence[str], places: Sequence[dict[str, str]]) -> list[_Heading]:
        lead = members[0]

        def name_of(place: dict[str, str]) -> Labels:
            return tuple(place[key] for key in members if is_case(key) and place[key] != ABSENT)

        def kin_of(place: dict[str, str], key: str) -> tuple[object, ...]:
            return name_of(place), key, place[lead] if key != lead else None

        seen = defaultdict(set)
        for place in places:
            for key in members:
                seen[kin_of(place, key)].add(place[key])

        def heading(place: dict[str, str]) -> _Heading:
            found = _Heading(lead, [], [])
            for key in members:
                is_word = key == lead or is_case(key) or (key == "pre" and not is_case(lead))
                is_needed = is_case(key) or (is_word and not name_of(place))
                is_telling = is_needed or len(seen[kin_of(place, key)]) > 1
                is_blank = place[key] == ABSENT or (lead != key == "pre" and place[key] == "none")
                if not is_blank and (is_telling or place[lead] == ABSENT):
                    (found.words if is_word else found.parameters).append((key, place[key]))
            return found

        return list(map(heading, places))

    def _text(self, heading: _Heading, is_alone: bool) -> str:
        """If `is_alone`, no corner says what a bare number is."""
        spell = self._names.heading if is_alone else self._names.option
        words = ", ".join(spell(*pair) for pair in heading.words)
        names, prefix = self._names, f"{heading.lead}."
        details = ", ".join(
            f"{names.key(key).removeprefix(prefix)} = {names.option(key, label)}"
            for key, label in heading.parameters
        )
        return f"{words} ({details})" if words and details else words or details
