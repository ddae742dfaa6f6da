"""The checks. Each takes a `Subject`, and raises `AssertionError` with what went wrong."""

from collections.abc import Callable, Collection, Iterator, Mapping
from io import BytesIO
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.archive import read_archive, write_archive
from byzlab.errors import TooFewRows

from .subject import GRID, WIDTH, Subject

_OFFSET = 1e4


def input_unchanged(subject: Subject) -> None:
    defence = subject.fresh()
    for rows in subject.attacked_rows():
        given, sizes = rows.clone(), np.arange(1.0, len(rows) + 1)
        subject.call(defence, given, sizes=sizes)
        _expect(torch.equal(given, rows), "it changed its input rows in place")


def input_not_kept(subject: Subject) -> None:
    defence, rounds = subject.fresh(), subject.attacked_rows()
    for rows, expected in zip(rounds, subject.play(rounds).deltas, strict=True):
        given = rows.clone()
        delta = subject.call(defence, given).delta
        given.fill_(torch.nan)
        _expect(
            torch.equal(delta, expected) and _is_finite(defence.state_dict()),
            "it keeps a view of its input, whose memory a run uses again: clone what you store",
        )


def dtype_and_device(subject: Subject) -> None:
    for dtype in (torch.float32, torch.float64):
        rounds = [rows.to(dtype) for rows in subject.attacked_rows()]
        for outcome in subject.play(rounds).outcomes:
            found, wanted = (outcome.delta.dtype, outcome.delta.device), (dtype, rounds[0].device)
            _expect(found == wanted, f"rows of {wanted} gave {found}")


def repeatable(subject: Subject) -> None:
    first, second = (subject.play(subject.attacked_rows()).deltas for _ in range(2))
    _expect(
        torch.equal(first, second),
        "two fresh copies disagree on the same rows: draw from context.rng, and share no state",
    )


def broadcast_repeatable(subject: Subject) -> None:
    first, second = (subject.fresh().broadcast(subject.rows()[0][0]) for _ in range(2))
    _expect(torch.equal(first, second), "two fresh copies send other weights: use context.rng")


def nonfinite_rows(subject: Subject) -> None:
    rounds, bad = subject.rows(), subject.attackers()
    good = np.setdiff1d(range(subject.n), bad)
    if not subject.accepts(len(good), 0):
        return
    expected = subject.play([rows[good] for rows in rounds], f=0, ids=good)
    for rows in rounds:
        for client, value in zip(bad, (torch.nan, torch.inf, -torch.inf), strict=False):
            rows[client, client % rows.shape[1]] = value
    game = subject.play(rounds)
    _expect(all(outcome.dropped == bad for outcome in game.outcomes), "they went unreported")
    _expect(_agree(game.deltas, expected.deltas), "they changed the answer")
    _expect(_is_finite(game.state), "the state holds a NaN or an infinity")


def degenerate_rows(subject: Subject) -> None:
    rounds, f = subject.rows(), subject.f
    cases = {
        "f = 0": (rounds, 0),
        "identical rows": ([rows[:1].repeat(len(rows), 1) for rows in rounds], f),
        "all zeros": ([rows * 0 for rows in rounds], f),
        "d = 1": (subject.rows(d=1), f),
        "the smallest legal n": (subject.rows(subject.fewest_rows(f)), f),
        "the smallest legal n at f = 0": (subject.rows(subject.fewest_rows(0)), 0),
    }
    for case, (given, declared) in cases.items():
        game = subject.play(given, declared)
        _expect(_is_finite([game.deltas, game.state]), f"{case} gave a NaN or an infinity")


def too_many_attackers(subject: Subject) -> None:
    rounds = subject.rows()[:1]
    for f in (subject.n // 2 + 1, subject.n):
        if subject.accepts(subject.n, f):
            advice = "call self.require in check(n, f) with the rule's condition"
            try:
                delta = subject.play(rounds, f).deltas
            except TooFewRows:
                continue
            except Exception as error:
                raise AssertionError(f"f = {f} raised {error!r}: {advice}") from error
            _expect(_is_finite(delta), f"f = {f} gave a NaN or an infinity: {advice}")


def resumes(subject: Subject) -> None:
    rounds = subject.attacked_rows()
    unbroken, defence = subject.play(rounds), subject.fresh()
    for rows, expected in zip(rounds, unbroken.deltas, strict=True):
        _expect(
            torch.equal(subject.call(defence, rows.clone()).delta, expected),
            "a restored copy answers differently: keep all that it remembers in self.state",
        )
        checkpoint = BytesIO()
        write_archive(checkpoint, defence.state_dict())
        checkpoint.seek(0)
        defence = subject.fresh()
        defence.load_state_dict(read_archive(checkpoint))


def partial_participation(subject: Subject) -> None:
    defence, population = subject.fresh(), subject.n + 2
    for number, rows in enumerate(subject.rows(population)):
        present = np.arange((2, 0, 1)[number % 3], population)
        if subject.accepts(len(present), subject.f):
            delta = subject.call(defence, rows[present], ids=1000 + 7 * present).delta
            _expect(_is_finite(delta), "a changing cohort gave a NaN or an infinity")


def keyed_by_id(subject: Subject) -> None:
    """One client answers under a new id in each round, which moves the others' rows or doesn't."""
    rounds, n = subject.attacked_rows(), subject.n
    staying, moving = subject.fresh(), subject.fresh()
    for number, rows in enumerate(rounds):
        ids = subject.rounds + np.arange(n)
        ids[1] = subject.rounds + n + number
        expected = subject.call(staying, rows.clone(), ids=ids).delta
        if number % 2:
            ids[1] = number
        _expect(
            _agree(subject.call(moving, rows.clone(), ids=ids).delta, expected),
            "the answer changes when clients move to other rows: key state by updates.ids",
        )


def anonymous(subject: Subject) -> None:
    rounds = subject.attacked_rows()
    order = np.random.default_rng(2).permutation(subject.n)
    shuffled = subject.play([rows[order] for rows in rounds])
    _expect(_agree(shuffled.deltas, subject.play(rounds).deltas), "the rows' order matters")


def robust(subject: Subject) -> None:
    fewest = max(subject.fewest_rows(subject.f), 2 * subject.f + 1)
    for n in (subject.n, fewest):
        rounds, bad = subject.rows(n), subject.attackers(n)
        reach = 1000 * max(float(rows.norm(dim=1).max()) for rows in rounds)
        for pattern, shape in _huge_patterns(rounds[0][bad]).items():
            answers = []
            for size in (1e12, 1e20, 1e38):
                hostile = [rows.clone() for rows in rounds]
                for rows in hostile:
                    rows[bad] = shape * size
                answers.append(subject.play(hostile).deltas)
                case = f"{subject.f} of {n} rows with {size:g} {pattern}"
                _expect(bool(answers[-1].double().norm(dim=1).max() < reach), f"{case} moved it")
                _expect(_agree(answers[-1], answers[0], 1e-2), f"{case} differs from 1e+12")
    # A rule can also lose the honest rows to rounding, the same way at every size.
    rounds, bad = subject.rows(), subject.attackers()
    answers = []
    for sign in (1, -1):
        hostile = [rows * sign for rows in rounds]
        for rows in hostile:
            rows[bad] = 1e20
        answers.append(subject.play(hostile).deltas)
    _expect(not torch.equal(*answers), "beside huge rows, the honest rows make no difference")


def offset_free(subject: Subject) -> None:
    # On this grid the offset itself loses nothing, so any difference is the rule's.
    rounds = [(rows * 10 / GRID).round() * GRID for rows in subject.attacked_rows()]
    plain = subject.play(rounds)
    moved = subject.play([rows + _OFFSET for rows in rounds], offset=_OFFSET)
    _expect(moved.excluded == plain.excluded, f"an offset of {_OFFSET:g} changed whom it excludes")
    error = float((moved.deltas - _OFFSET - plain.deltas).abs().max())
    _expect(error < 10 * GRID, f"an offset of {_OFFSET:g} changed the answer by {error:.2g}")


def size_free(subject: Subject) -> None:
    rounds = subject.attacked_rows()
    sizes = np.where(np.arange(subject.n) % 3, 1, 1e12)
    inflated = subject.play(rounds, sizes=sizes)
    _expect(_agree(inflated.deltas, subject.play(rounds).deltas), "reported sizes matter")


def unanimous(subject: Subject) -> None:
    cases = [
        (subject.n, WIDTH, subject.f),
        (subject.n, 1, subject.f),
        (subject.fewest_rows(0), WIDTH, 0),
    ]
    for n, d, f in cases:
        scales = np.resize([0, 1, 1000, -0.001], subject.rounds)
        shared = torch.stack([r[0] * k for r, k in zip(subject.rows(n, d), scales, strict=True)])
        game = subject.play([row.repeat(n, 1) for row in shared], f)
        for delta, row in zip(game.deltas, shared, strict=True):
            _expect(_agree(delta, row), f"{n} copies of one row, with d = {d}, gave another")


ALWAYS: tuple[Callable[[Subject], None], ...] = (
    input_unchanged,
    input_not_kept,
    dtype_and_device,
    repeatable,
    broadcast_repeatable,
    nonfinite_rows,
    degenerate_rows,
    too_many_attackers,
    resumes,
    partial_participation,
)
IF_CLAIMED = {
    "anonymous": (anonymous, keyed_by_id),
    "robust": (robust,),
    "offset_free": (offset_free,),
    "size_free": (size_free,),
    "unanimous": (unanimous,),
}


def _huge_patterns(like: Tensor) -> dict[str, Tensor]:
    # Unequal sizes, or rounding would decide which of the rows a filter removes first.
    mixed = like.new_tensor(np.random.default_rng(3).uniform(-1, 1, like.shape))
    return {
        "everywhere": torch.ones_like(like),
        "of mixed signs": mixed,
        "in one coordinate": mixed * torch.eye(*like.shape).to(like),
    }


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _agree(found: Tensor, expected: Tensor, tolerance: float = 1e-4) -> bool:
    return bool((found - expected).abs().max() <= tolerance * expected.abs().max())


def _is_finite(value: Any) -> bool:
    return all(bool(torch.as_tensor(numbers).isfinite().all()) for numbers in _numbers(value))


def _numbers(value: Any) -> Iterator[Any]:
    if isinstance(value, Tensor | float | np.floating):
        yield value
    elif isinstance(value, np.ndarray):
        yield from [value.copy()] if value.dtype.kind == "f" else []
    elif isinstance(value, Collection) and not isinstance(value, str):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _numbers(item)
