from itertools import product

import numpy as np
import pytest
import torch

from byzlab.engines.vote import count_votes, vote_logits
from byzlab.evaluation.majority import certified_accuracies, tolerated_attackers

# A model's logits when it votes for each of three classes, and when it has diverged.
ANSWERS = torch.cat([torch.eye(3), torch.tensor([[torch.nan, 0, torch.inf]])])


@pytest.mark.parametrize("groups", [1, 2, 4, 5])
def test_the_certificate_is_exact_for_every_ballot_and_every_change_to_it(groups):
    ballots = np.array(list(product(range(4), repeat=groups)))
    counts = count_votes(ANSWERS[column] for column in ballots.T)
    winners = vote_logits(counts).argmax(dim=1).numpy()
    changes = (ballots[:, None] != ballots).sum(axis=2)
    for label in range(3):
        fewest_that_spoil_it = changes[:, winners != label].min(axis=1)
        tolerated = tolerated_attackers(counts.numpy(), np.full(len(ballots), label))
        np.testing.assert_array_equal(tolerated.clip(min=-1), fewest_that_spoil_it - 1)


def test_a_tie_goes_to_the_lower_class():
    counts = np.array([[3, 1], [1, 3], [2, 2], [2, 2]])
    assert certified_accuracies(counts, np.array([0, 1, 0, 1]), 2) == [3 / 4, 1 / 4, 0]


def test_a_diverged_model_abstains_and_the_loss_stays_finite():
    counts = count_votes(ANSWERS[[choice]] for choice in (1, 3, 1))
    assert counts.tolist() == [[0, 2, 0]]
    torch.testing.assert_close(vote_logits(counts).exp(), torch.tensor([[0.2, 0.6, 0.2]]))
