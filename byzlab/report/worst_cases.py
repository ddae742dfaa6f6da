"""A table's worst cases: where they stand, and which cell each one is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from byzlab.report.cells import NO_RESULT, Cell
from byzlab.report.grouping import relabel
from byzlab.report.keys import ABSENT, Labels, is_case
from byzlab.report.spec import WorstCase

WORST = "worst case"


def over_attacks(
    keys: Sequence[str], places: Sequence[Labels], of_attack: Sequence[str], name: str
) -> dict[Labels, list[Labels]]:
    """The places that differ only in their attack, under a place whose attack is `name`."""
    blank = dict.fromkeys(of_attack, ABSENT)
    sets = defaultdict(list)
    for labels in places:
        sets[relabel(keys, labels, blank | {"attack": name})].append(labels)
    return sets


def attack_name(keys: Sequence[str], place: Labels, of_attack: Sequence[str]) -> str:
    labels = dict(zip(keys, place, strict=True))
    names = (labels[key] for key in of_attack if is_case(key) and labels[key] != ABSENT)
    return ", ".join(names) or labels["attack"]


def with_worst_cases(
    keys: Sequence[str], axis: Sequence[Labels], of_attack: Sequence[str], mode: WorstCase
) -> tuple[list[Labels], dict[Labels, list[Labels]]]:
    """The axis with a worst case after each set of attacks, and the set that each covers."""
    sets = over_attacks(keys, axis, of_attack, WORST)
    if mode == "only":
        return list(sets), sets
    over = {worst: attacks for worst, attacks in sets.items() if len(attacks) > 1}
    if not set(keys[keys.index("attack") :]) <= set(of_attack):
        return [*axis, *over], over  # The sets are interleaved, so their worst cases go last.
    extended = []
    for worst, attacks in sets.items():
        extended += [*attacks, worst] if worst in over else attacks
    return extended, over


def worst_among(attacks: Sequence[tuple[str, Cell]]) -> Cell:
    cells = [cell for _, cell in attacks]
    is_incomplete = any(cell.status in NO_RESULT - {"illegal"} for cell in cells)
    known = [(name, cell) for name, cell in attacks if cell.status not in {*NO_RESULT, "n/a"}]
    known = [(name, cell) for name, cell in attacks if cell.is_void] or known
    if not cells[0].metric.sign:
        return Cell(cells[0].metric, runs=1)
    if not known:
        return max(cells, key=lambda cell: cell.runs)
    name, worst = min(known, key=lambda pair: pair[1].merit)
    return replace(worst, attack=name, incomplete=is_incomplete)
