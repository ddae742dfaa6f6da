"""Slopes through NumPy code, against finite differences of the same code with nothing traced."""

import warnings

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from byzlab.core.state import Stateful
from byzlab.tracing import Tracing


def clipped_mean(rows):
    norms = np.linalg.norm(rows.numpy(), axis=1)
    return torch.as_tensor(np.minimum(1, np.median(norms) / norms)) @ rows


def written_in_place(rows):
    values = rows.numpy().copy()
    values.sort(axis=0)
    values[0] = values[1] * 2
    values /= np.abs(values).max()
    return torch.as_tensor(values[:-1].mean(axis=0))


@torch.no_grad()
def without_a_graph(rows):
    squares = torch.empty_like(rows)
    torch.mul(rows.detach(), rows, out=squares)
    return squares.sum(dim=0)


def nearest_row(rows):
    values = rows.numpy()
    distances = np.sqrt(((values[:, None] - values) ** 2).sum(axis=2))  # 0 on the diagonal
    scores = distances.sum(axis=1)
    return rows[int(scores.argmin())] * torch.as_tensor(scores.min())


def row_by_row(rows):
    rows, sums = rows.clone(), rows.new_zeros(3, 2)
    for row in rows[1:]:
        row.mul_(row.square().sum())
    for part in rows.split(2, dim=1):
        part -= part.mean()
    for own, column in zip(sums, rows.T, strict=True):
        own[0] = column.square().sum()
    for own, column in zip(more := rows.new_zeros(3, 5), rows.T, strict=True):
        own += torch.mul(column, column, out=own)
    return sums[:, 0] + more[:, 0]


@pytest.mark.parametrize(
    "rule", [clipped_mean, written_in_place, without_a_graph, nearest_row, row_by_row]
)
def test_slopes_are_those_of_the_plain_code(rule):
    rows, direction = torch.randn(2, 5, 3, dtype=torch.float64)
    expected = (rule(rows + 1e-6 * direction) - rule(rows - 1e-6 * direction)).sum() / 2e-6
    leaf = rows.clone().requires_grad_()
    with Tracing():
        result = rule(leaf)
    assert_close(result.detach(), rule(rows))
    assert_close((torch.autograd.grad(result.sum(), leaf)[0] * direction).sum(), expected)


def test_slopes_pass_through_an_array_that_a_rule_keeps():
    class Remembering(Stateful):
        def __call__(self, values):
            self.trust *= 0.5
            self.trust += values.numpy()
            return torch.as_tensor(self.trust.sum())

    rule, rounds = Remembering(), torch.ones(3, 2, dtype=torch.float64, requires_grad=True)
    rule.trust = np.zeros(2)
    with Tracing() as tracing:
        tracing.follow(rule)
        *_, last = map(rule, rounds)
    assert torch.autograd.grad(last, rounds)[0][:, 0].tolist() == [0.25, 0.5, 1]


def test_what_cannot_be_followed_gives_its_plain_answer_without_a_warning():
    leaf = torch.tensor([1.0, 4.0, 9.0], requires_grad=True)
    with Tracing(), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.diff(leaf.numpy()).tolist() == [3, 5]
        assert float(leaf.sum()) == 14
