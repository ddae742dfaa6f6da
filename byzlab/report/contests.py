"""Setting methods against each other under equal conditions: bold, tests and ranks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from statistics import fmean

from byzlab.errors import InputError, unknown
from byzlab.report.cells import NO_RESULT, Cell
from byzlab.report.grouping import Labels, relabel
from byzlab.report.keys import ABSENT
from byzlab.report.statistics import PairedTest, paired_test, with_holm

_ORACLE = (("aggregator", "oracle"), ("aggregator.name", "oracle"))

Cells = dict[Labels, Cell]


@dataclass(frozen=True)
class Contests:
    keys: Sequence[str]  # of a cell's place
    methods: Sequence[str]  # those of them that tell the contenders apart
    alpha: float

    def mark_best(self, cells: Cells) -> None:
        """The best, and all that a paired test can't tell from it."""
        for places in self._contests(cells):
            places = [at for at in places if cells[at].values and not cells[at].incomplete]
            if len(places) < 2:
                continue
            leader = max(places, key=lambda at: cells[at].merit)
            best, rivals = cells[leader], [at for at in places if at != leader]
            tests = _family({at: _test(cells[at], best) for at in rivals})
            # One that lost more seeds, to divergence or an unmet target, is behind with no test.
            behind = {at for at in rivals if cells[at].merit[0] < best.merit[0]}
            is_shown = len(best.values) > 1 and bool(tests or behind)
            cells[leader] = replace(best, best=is_shown, untested=not is_shown)
            for at in set(rivals) - behind:
                is_level = at in tests and (
                    cells[at].shown_merit == best.shown_merit or tests[at].p_holm >= self.alpha
                )
                cells[at] = replace(cells[at], best=is_level, untested=at not in tests)

    def test_against(self, cells: Cells, name: str) -> Labels:
        """Test every cell against this method's, all as one family. Returns the method."""
        reference = self._find(name, cells)
        pairs = {}
        for at, cell in cells.items():
            beside = relabel(self.keys, at, dict(zip(self.methods, reference, strict=True)))
            if (
                at != beside
                and beside in cells
                and not (cell.incomplete or cells[beside].incomplete)
            ):
                pairs[at] = _test(cell, cells[beside])
        if not (tests := _family(pairs)):
            raise InputError(f"a test against {name} needs another method that shares two seeds")
        for at, test in tests.items():
            cells[at] = replace(cells[at], test=test, differs=test.p_holm < self.alpha)
        return reference

    def mean_ranks(
        self, cells: Cells, sets: Mapping[Labels, Sequence[Labels]]
    ) -> dict[Labels, float]:
        """For each place, the mean rank of its set of cells. Ties share their ranks.

        A contest counts only if every method has a result in it, so all meet the same attacks.
        """
        ranks = {}
        for places in self._contests(cells):
            statuses = {cells[at].status for at in places}
            if len(places) > 1 and not statuses & {*NO_RESULT, "n/a"}:
                merits = [cells[at].merit for at in places]
                for at, merit in zip(places, merits, strict=True):
                    ranks[at] = sum(m > merit for m in merits) + (merits.count(merit) + 1) / 2
        ranked = {at: [ranks[p] for p in places if p in ranks] for at, places in sets.items()}
        return {at: fmean(found) for at, found in ranked.items() if found}

    def _contests(self, cells: Cells) -> list[list[Labels]]:
        contests = defaultdict(list)
        for at in cells:
            if not any(pair in _ORACLE for pair in zip(self.keys, at, strict=True)):
                contests[relabel(self.keys, at, dict.fromkeys(self.methods, ""))].append(at)
        return list(contests.values())

    def _find(self, name: str, cells: Cells) -> Labels:
        """`krum`, or `krum,nnm` where several keys make a method."""
        methods = {
            tuple(at[self.keys.index(key)] for key in self.methods)
            for at, cell in cells.items()
            if cell.runs
        }
        spelt = {
            ",".join(label for label in method if label != ABSENT): method for method in methods
        }
        wanted = set(name.replace(",", " ").split())
        fitting = [text for text, method in spelt.items() if wanted <= set(method)]
        plain = [text for text in fitting if set(spelt[text]) <= wanted | {"none", ABSENT}]
        if len(found := plain or fitting) > 1:
            raise InputError(f"'{name}' is several methods: choose {' or '.join(sorted(found))}")
        if not found:
            raise unknown("method", name, spelt)
        return spelt[found[0]]


def _test(ours: Cell, theirs: Cell) -> PairedTest | None:
    last_digit = Decimal(ours.metric.format(theirs.mean or ours.mean or 0)).as_tuple().exponent
    return paired_test(ours.by_seed, theirs.by_seed, resolution=10.0 ** int(last_digit))


def _family(pairs: Mapping[Labels, PairedTest | None]) -> dict[Labels, PairedTest]:
    tests = {at: test for at, test in pairs.items() if test is not None}
    return dict(zip(tests, with_holm(list(tests.values())), strict=True))
