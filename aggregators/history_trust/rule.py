"""The rule: a clipped mean weighted by trust, held near a robust estimate."""

import numpy as np

from byzlab.config.ranges import AtLeastOne, BelowOne, Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context, cohort_f

from ..base import Aggregator, HonestMajority, by_client, outlier_verdicts
from ..kernels.distances import cosines_from_gram, gram, row_norms
from ..kernels.means import clipping_scales, combine, normalised
from .anchor import anchor, share_within
from .evidence import circles, collusion, excess, opposition
from .roster import Roster


class HistoryTrust(HonestMajority, Aggregator):
    """Distrusts clients whose histories oppose the rest's, or agree only with each other.

    Whatever it decides, the step is within sqrt(28 f / (n - 2f)) standard deviations of the mean
    of any n - f rows, once that mean is clipped as the step is. docs/history-trust.md proves it.
    """

    claims = ("anonymous", "robust", "size_free")
    follows_clients = True

    def __init__(
        self,
        deviations: Positive = 3.0,
        memory: BelowOne = 0.8,
        grudge: BelowOne = 0.9,
        clip: AtLeastOne = 1.5,
    ) -> None:
        self.deviations, self.memory, self.grudge, self.clip = deviations, memory, grudge, clip
        self.state.update(Roster.empty())

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, roster = updates.deltas, Roster(self.state)
        seats = roster.seat(updates.ids, rows, context.round)
        norms = roster.norms[seats] = row_norms(rows)
        # The median is over all remembered clients, so attackers who fill a round can't set it.
        usual = float(np.median(roster.norms))
        bound = self.clip * usual
        scales = clipping_scales(norms, bound)
        # In units of the bound, so that rounds count equally as the updates shrink.
        in_bounds = scales / bound if bound >= np.finfo(float).tiny else np.zeros(len(rows))
        roster.extend_profiles(seats, rows, in_bounds, self.memory)

        suspicion = self._suspicion(roster, seats, updates, context)
        earned = (1 - suspicion / self.deviations).clip(0) ** 2
        regained = self.grudge * roster.trust[seats] + (1 - self.grudge) * earned
        trust = roster.trust[seats] = np.minimum(earned, regained)
        context.log["trust"] = by_client(updates, trust)

        # A short row counts for less, or sending nothing would be a way to slow the training.
        weights = normalised(trust * (np.minimum(norms, usual) if usual else 1))
        centre, radius = anchor(rows, context.f)
        share = context.log["within_anchor"] = share_within(rows, weights * scales, centre, radius)
        delta = combine(rows, share * weights * scales + (1 - share) * centre)
        delta = combine(delta[None], clipping_scales(row_norms(delta[None]), bound))
        return Aggregate(delta, share * weights + (1 - share) * centre, outlier_verdicts(trust))

    def _suspicion(
        self, roster: Roster, seats: np.ndarray, updates: Updates, context: Context
    ) -> np.ndarray:
        """Each of this round's clients' scores, standardised over all remembered clients."""
        remembered = len(roster.norms)
        f = min(cohort_f(context.f, remembered, len(updates)), (remembered - 1) // 2)
        if not f:
            return np.zeros(len(seats))
        cosines = cosines_from_gram(gram(roster.profiles))
        members = circles(cosines, f)
        opposed = excess(opposition(cosines, members), f)[seats]
        colluding = excess(collusion(cosines, members), f)[seats]
        context.log["opposition"] = by_client(updates, opposed)
        context.log["collusion"] = by_client(updates, colluding)
        return np.hypot(opposed, colluding)
