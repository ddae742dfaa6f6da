"""Comparing methods under the same conditions: bold, tests and ranks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from statistics import fmean

from byzlab.errors import InputError, unknown
from byzlab.report.cells import NO_RESULT, Cell
from byzlab.report.grouping import relabel
from byzlab.report.keys import ABSENT, Labels, split_list
from byzlab.report.statistics import PairedTest, clearly_better, paired_test, with_holm

_ORACLE = (("aggregator", "oracle"), ("aggregator.name", "oracle"))

Cells = dict[Labels, Cell]


@dataclass(frozen=True)
class Contests:
    keys: Sequence[str]  # of a cell's place
    methods: Sequence[str]  # the keys that distinguish methods
    alpha: float

    def mark_best(self, cells: Cells, is_tested: bool) -> None:
        """Mark the best and, if `is_tested`, the next ones until one is significantly worse."""
        for places in self.each(cells):
            places = [at for at in places if cells[at].values and not cells[at].incomplete]
            if len(places) < 2 or not cells[places[0]].metric.sign:
                continue
            places.sort(key=lambda at: cells[at].merit, reverse=True)
            best = cells[places[0]]
            bold = [at for at in places if cells[at].shown_merit == best.shown_merit]
            untested: list[Labels] = []
            if is_tested:
                bold, untested = self._level_with_the_best({at: cells[at] for at in places})
            for at in places:
                cells[at] = replace(cells[at], best=at in bold, untested=at in untested)

    def _level_with_the_best(self, ranked: Cells) -> tuple[list[Labels], list[Labels]]:
        """Those to put in bold, and those that share too few seeds with the best for a test."""
        (leader, best), *rivals = ranked.items()
        # One that lost more seeds, to divergence, a crash or an unmet target, needs no test.
        behind = [at for at, cell in rivals if cell.merit[0] < best.merit[0]]
        untested = [at for at, cell in rivals if at not in behind and _test(cell, best) is None]
        if len(best.values) < 2 or len(untested) == len(rivals):
            return [], [leader, *untested]
        sign = best.metric.sign
        merits = {
            at: {seed: sign * value for seed, value in cell.by_seed.items()}
            for at, cell in ranked.items()
            if at not in behind
        }
        order = list(ranked)
        pairs = clearly_better(merits, _resolution(best, best), self.alpha)
        worse = {*behind, *(b for a, b in pairs if order.index(a) < order.index(b))}
        bold: list[Labels] = []
        for at, cell in ranked.items():
            if at in worse and cell.shown_merit != best.shown_merit:
                break
            bold.append(at)
        while bold[-1] in untested:
            bold.pop()
        return bold, untested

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

        An attack counts only if every method has a result under it.
        """
        ranks = {}
        for places in self.each(cells):
            statuses = {cells[at].status for at in places}
            if (
                len(places) > 1
                and cells[places[0]].metric.sign
                and not statuses & {*NO_RESULT, "n/a"}
            ):
                merits = [cells[at].merit for at in places]
                for at, merit in zip(places, merits, strict=True):
                    ranks[at] = sum(m > merit for m in merits) + (merits.count(merit) + 1) / 2
        ranked = {at: [ranks[p] for p in places if p in ranks] for at, places in sets.items()}
        return {at: fmean(found) for at, found in ranked.items() if found}

    def each(self, cells: Cells) -> list[list[Labels]]:
        """The places that differ only in their method."""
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
        wanted = set(
            split_list(name, r"[^,\s]+", {label for method in methods for label in method})
        )
        fitting = [text for text, method in spelt.items() if wanted <= set(method)]
        plain = [text for text in fitting if set(spelt[text]) <= wanted | {"none", ABSENT}]
        if len(found := plain or fitting) > 1:
            raise InputError(f"'{name}' is several methods: choose {' or '.join(sorted(found))}")
        if not found:
            raise unknown("method", name, spelt)
        return spelt[found[0]]


def _test(ours: Cell, theirs: Cell) -> PairedTest | None:
    return paired_test(ours.by_seed, theirs.by_seed, _resolution(ours, theirs))


def _resolution(ours: Cell, theirs: Cell) -> float:
    last_digit = Decimal(ours.metric.format(theirs.mean or ours.mean or 0)).as_tuple().exponent
    return 10.0 ** int(last_digit)


def _family(pairs: Mapping[Labels, PairedTest | None]) -> dict[Labels, PairedTest]:
    tests = {at: test for at, test in pairs.items() if test is not None}
    return dict(zip(tests, with_holm(list(tests.values())), strict=True))
