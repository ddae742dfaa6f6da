"""A board as tables, which the report's writers turn into text, Markdown or LaTeX."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev

from byzlab.auditing.ruin import DECISIVE_GAIN
from byzlab.leaderboard.board import Board, Overrides
from byzlab.leaderboard.entries import entries_of
from byzlab.leaderboard.ranking import TIER_SPAN, Place, floor_of, overall, places, worst_cases
from byzlab.leaderboard.results import Row, Standing
from byzlab.report.formats import Entry, TableText

_DASH, _ERROR, _OUTDATED = "–", "‡", "§"
_PLANTED, _ROOT_ALONE = "planted", "repair=root_alone"
DOUBT = (
    f"over {100 * TIER_SPAN:g} points behind the best of its tier, "
    "but the seeds disagree too much to place it lower"
)

Column = Callable[[Row], Entry]


def sheets(
    board: Board,
    rows: Mapping[str, Row],
    details: bool = False,
    top: int | None = None,
    own: str | None = None,
    changes: Mapping[str, str] = {},
) -> dict[str, TableText]:
    """By label: the whole board and, with `details`, each of several federations.

    The row `own` is bold, and is shown even if it isn't in the `top`. `changes` says which rows
    rest on other data or code than today's, or on unknown ones.
    """
    parts = list(board.federations) if details and len(board.federations) > 1 else []
    by_part = {
        f"{board.name} {part}": _sheet(board, rows, part, top, own, changes) for part in parts
    }
    return {board.name: _sheet(board, rows, None, top, own, changes), **by_part}


def _sheet(
    board: Board,
    rows: Mapping[str, Row],
    federation: str | None,
    top: int | None,
    own: str | None,
    changes: Mapping[str, str],
) -> TableText:
    names = [federation] if federation else list(board.federations)
    ranks = places(board, rows, names)
    references = [name for name, row in rows.items() if row.is_reference and row.ran]
    leagues = [[n for n in ranks if ranks[n].has_root == has_root] for has_root in (False, True)]
    order = list(dict.fromkeys([*references, *leagues[0], *leagues[1], *sorted(rows)]))
    if top is not None:
        order = [n for n in order if n in (*references, *leagues[0][:top], *leagues[1][:top], own)]
    columns = _Columns(board, names).all()
    stubs = [[_place(ranks.get(name), name in references), name] for name in order]
    entries = [[column(rows[name]) for column in columns.values()] for name in order]
    if own in order:
        at = order.index(own)
        entries[at] = [replace(entry, bold=True) for entry in entries[at]]
    outdated = [name for name in order if changes.get(name, "unknown") != "unknown"]
    for row in (entries[order.index(name)] for name in outdated):
        row[0] = replace(row[0], marks=row[0].marks + _OUTDATED)
    where = f", {federation}" if federation else ""
    caption = (
        f"Board {board.name}, version {board.version}{where}. {board.about} Test accuracy and "
        f"rates in percent, over {len(board.seeds)} seeds. A tier ends before the first rule that "
        "one of its members clearly beats."
        + " Rules with root data have tiers of their own, marked R." * bool(leagues[1])
        + f" A tier needs a clean accuracy of {100 * board.least_accuracy:g}."
        * bool(board.least_accuracy)
    )
    notes = [note for name in order for note in _notes(name, rows[name], names)]
    if idle := [name for name in _below_the_root_set(board, rows, ranks, names) if name in order]:
        notes.append(f"under attack, the root set alone beats {', '.join(idle)}")
    if missing := [name for name in entries_of(board) if name not in rows]:
        more = f" and {len(missing) - 3} more" * (len(missing) > 3)
        notes.append(f"no result is stored for {', '.join(missing[:3])}{more}")
    if unknown := [name for name in order if changes.get(name) == "unknown"]:
        notes.append(
            f"the data and code behind {', '.join(unknown)} can't be compared with today's: "
            "--update computes those rows again"
        )
    marks = "".join(entry.marks for row in entries for entry in row)
    meanings = {
        _ERROR: "an attack made the rule raise an error, which counts as chance",
        _OUTDATED: "computed with earlier code or data; --update computes it again",
    }
    legend = [f"{mark} {meaning}" for mark, meaning in meanings.items() if mark in marks]
    if any(ranks[name].is_doubtful for name in order if name in ranks):
        legend.append(f"? {DOUBT}")
    if any(row[0].text == _PLANTED for row in entries):
        share = f"{100 * DECISIVE_GAIN:g}%"
        legend.append(f"{_PLANTED}: a backdoor succeeds on at least {share} of the samples")
    heads = [[head] for head in columns]
    corner = ["tier", "rule"]
    return TableText(caption, corner, heads, stubs, entries, legend, notes, is_nested=False)


def _below_the_root_set(
    board: Board, rows: Mapping[str, Row], ranks: Mapping[str, Place], names: Sequence[str]
) -> list[str]:
    """The rules with root data that would do better to ignore their clients."""
    alone = (n for n, lines in board.references.items() if _ROOT_ALONE in lines and n in rows)
    if (reference := next(alone, None)) is None or board.ranks_backdoors:
        return []
    score = {n: overall(worst_cases(board, rows[n], names)) for n in (reference, *ranks)}
    return [n for n, place in ranks.items() if place.has_root and score[n] < score[reference]]


def variant_of(board: Board, defence: Overrides) -> str:
    """What sets it apart from the rule's defaults."""
    steps = [line for line in defence if line.startswith("server.lr=")]
    words, rest = [], tuple(line for line in defence if line not in steps)
    for name, lines in sorted(board.tuning.variants.items(), key=lambda pair: -len(pair[1])):
        if rest[-len(lines) :] == lines:
            words, rest = [name], rest[: -len(lines)]
            break
    own = [line.removeprefix("aggregator.") for line in rest if not line.startswith("aggregator=")]
    rates = [f"server.lr={float(line.partition('=')[2]):.3g}" for line in steps]
    return ", ".join([*own, *words, *rates]) or "default"


class _Columns:
    def __init__(self, board: Board, names: Sequence[str]) -> None:
        self._board, self._names = board, names

    def all(self) -> dict[str, Column]:
        names, federations = self._names, [self._board.federations[n] for n in self._names]
        head = "worst gain" if self._board.ranks_backdoors else "worst case"
        columns = {head: self._worst(names), "clean": self._whole(self._clean)}
        if len(names) == 1:
            columns["attack"] = self._whole(lambda found: found[0].attack)
            columns["variant"] = self._whole(
                lambda found: variant_of(self._board, found[0].defence)
            )
        else:
            columns |= {name: self._worst([name]) for name in names}
        if any(federation.breakdown for federation in federations):
            columns["breakdown"] = self._of(lambda s: s.breakdown, lambda v: str(min(v)))
        if self._board.ranks_backdoors:
            columns["success"] = self._of(
                lambda s: s.backdoor.success if s.backdoor else None, lambda v: _percent(fmean(v))
            )
        elif any(federation.backdoors for federation in federations):
            columns["backdoor"] = self._of(
                lambda s: s.backdoor.planted if s.backdoor else None,
                lambda v: f"{round(100 * max(v)):+d}",
            )
        columns["false alarms"] = self._of(lambda s: s.false_alarms, lambda v: _percent(fmean(v)))
        columns["ms"] = self._of(lambda s: s.milliseconds, lambda v: f"{fmean(v):.1f}")
        return columns | {"given": self._whole(_given)}

    def _worst(self, names: Sequence[str]) -> Column:
        def entry(row: Row) -> Entry:
            board = self._board
            if not set(names) <= set(row.ran) or (board.ranks_backdoors and row.is_reference):
                return Entry(_DASH)
            cases, sign = worst_cases(board, row, names), -1 if board.ranks_backdoors else 1
            marks = _ERROR * any(row.ran[name].error for name in names)
            if all({*case} == {floor_of(board, n)} for n, case in zip(names, cases, strict=True)):
                return Entry(_PLANTED if board.ranks_backdoors else "chance", marks=marks)
            spread = _percent(stdev(cases[0])) if len(self._names) == 1 else ""
            return Entry(_percent(sign * overall(cases)), spread, marks)

        return entry

    def _whole(self, text: Callable[[list[Standing]], str]) -> Column:
        """A dash, unless the rule ran in every federation."""

        def entry(row: Row) -> Entry:
            found = [row.ran[name] for name in self._names if name in row.ran]
            return Entry(text(found) if len(found) == len(self._names) else _DASH)

        return entry

    def _of(
        self, read: Callable[[Standing], float | None], text: Callable[[list[float]], str]
    ) -> Column:
        def known(found: list[Standing]) -> str:
            values = [value for value in map(read, found) if value is not None]
            return text(values) if values else "n/a"

        return self._whole(known)

    @staticmethod
    def _clean(found: list[Standing]) -> str:
        return _percent(overall([standing.clean for standing in found]))


def _given(found: list[Standing]) -> str:
    return ", ".join(dict.fromkeys(need for s in found for need in s.given)) or "nothing"


def _place(place: Place | None, is_reference: bool) -> str:
    return str(place or ("ref." if is_reference else _DASH))


def _notes(name: str, row: Row, federations: Sequence[str]) -> Iterable[str]:
    found = [row.standings[federation] for federation in federations]
    notes = (
        f"{name} can't run: {s}" if isinstance(s, str) else s.error and f"{name} raised {s.error}"
        for s in found
    )
    refuted = row.refutation and f"{name} has no tier, since {row.refutation}"
    return dict.fromkeys(filter(None, (*notes, refuted)))


def _percent(share: float) -> str:
    return f"{100 * share:z.1f}"
