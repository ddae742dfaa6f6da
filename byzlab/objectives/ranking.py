"""The area under the ROC curve.

scikit-learn's `roc_auc_score` gives the same values, but takes longer than a small model's round.
"""

import numpy as np


def mean_auroc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Both are `[columns, samples]`. The mean over columns with both classes, or NaN."""
    areas = []
    for own, ordered, positive in zip(scores, np.sort(scores), is_positive, strict=True):
        positives = own[positive]
        if pairs := len(positives) * (len(own) - len(positives)):
            positives.sort()
            # Only one of the two searches counts a tie, so it scores half.
            beaten = ordered.searchsorted(positives) + ordered.searchsorted(positives, "right")
            among_positives = len(positives) ** 2
            areas.append((int(beaten.sum()) - among_positives) / (2 * pairs))
    return sum(areas) / len(areas) if areas else np.nan
