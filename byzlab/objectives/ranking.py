"""The area under the ROC curve.

scikit-learn's `roc_auc_score` gives the same values, but takes longer than a small model's round.
"""

import numpy as np


def mean_auroc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Both are `[columns, samples]`. The mean over columns that have both kinds; else NaN."""
    areas = []
    for own, positive in zip(scores, is_positive, strict=True):
        positives, negatives = np.sort(own[positive]), np.sort(own[~positive])
        if pairs := len(positives) * len(negatives):
            # A tie is beaten on one side only, and so counts for half.
            beaten = negatives.searchsorted(positives, "left").sum()
            beaten += negatives.searchsorted(positives, "right").sum()
            areas.append(int(beaten) / (2 * pairs))
    return sum(areas) / len(areas) if areas else np.nan
