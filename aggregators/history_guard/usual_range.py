"""What counts as unusual, judged by the scores of trusted clients. High scores are suspect."""

from dataclasses import dataclass

import numpy as np

_FEWEST_SCORES = 3
_ROUNDING = 1e-4  # Every score is of order 1.


@dataclass(frozen=True)
class UsualRange:
    """Honest scores lie no more than `reach` above `centre`. There may be nobody beyond that."""

    centre: float
    reach: float

    @classmethod
    def of(cls, scores: np.ndarray, deviations: float) -> "UsualRange":
        """Starts from the lower half of the scores, and adds the next while it is within reach.

        A long tail is taken in one score at a time, whereas a group beyond a gap stays out and
        cannot widen the spread that judges it. The reach of m scores is `deviations` standard
        deviations times 1 + 4 / m, since a small sample's spread is uncertain.
        """
        if len(scores) < _FEWEST_SCORES:
            return cls(0.0, np.inf)
        ordered, m = np.sort(scores), np.arange(1, len(scores) + 1)
        centres = ordered.cumsum() / m
        variances = ((ordered**2).cumsum() - m * centres**2).clip(min=0) / np.maximum(m - 1, 1)
        reaches = deviations * np.sqrt(variances) * (1 + 4 / m) + _ROUNDING
        next_is_beyond = np.append(ordered[1:], np.inf) > centres + reaches
        end = (next_is_beyond & (m >= _FEWEST_SCORES) & (2 * m > len(scores))).argmax()
        return cls(float(centres[end]), float(reaches[end]))

    def exceeded(self, scores: np.ndarray) -> np.ndarray:
        return scores > self.centre + self.reach

    def mirrored(self, scores: np.ndarray) -> np.ndarray:
        """Whether a score is far likelier to be an honest one negated than an honest one.

        For normal scores, this is a log likelihood ratio above deviations^2 / 2. The cut is
        positive and never within reach, and it recedes as a negative centre nears zero.
        """
        return -4 * self.centre * np.maximum(scores, 0) > self.reach**2
