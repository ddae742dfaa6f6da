"""What a majority vote certifies, when each attacker can change one ballot.

Cao, Zhang, Jia and Gong, "FLCert: Provably Secure Federated Learning against Poisoning Attacks",
IEEE TIFS 2022.
"""

import numpy as np


def tolerated_attackers(counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For `[samples, classes]` votes, the most ballots that may change with the label still ahead.

    It is negative where the vote is already wrong. A changed ballot closes the gap to a rival by
    two, and a rival with a lower number needs only a tie.
    """
    classes, labels = np.arange(counts.shape[1]), labels[:, None]
    leads = np.take_along_axis(counts, labels, axis=1) - counts - (classes < labels)
    return leads.min(axis=1, where=classes != labels, initial=counts.sum(axis=1).max()) // 2


def certified_accuracies(counts: np.ndarray, labels: np.ndarray, most: int) -> list[float]:
    """For 0 to `most` attackers, the share of samples that they can't make the vote get wrong."""
    tolerated = np.sort(tolerated_attackers(counts, labels))
    spoilt = np.searchsorted(tolerated, np.arange(most + 1))
    return [(len(labels) - count) / len(labels) for count in spoilt.tolist()]
