"""The rule: four tests, then a clipped mean of the clients that pass them."""

import numpy as np

from byzlab.config.ranges import AtLeastOne, BelowOne, Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context, Verdict

from ..base import Aggregator
from ..kernels.distances import row_norms
from ..kernels.means import clipping_scales, combine, normalised, scale_rows, scaled_rows
from ..kernels.order import coordinate_median
from ..support.output_layer import find_output_layer
from .copies import copies
from .margins import MarginTest
from .noise import noisy
from .orientation import Orientation


class HistoryGuard(Aggregator):
    """Excludes copies, noise, sign flips and label flips, and averages the rest, clipped.

    Each test compares a scale-free score with those of the clients still trusted, so a round may
    exclude nobody. It uses neither f nor reported sizes. Label flips are read from the output
    layer, so that test needs the model's layout, which only a run has.
    """

    claims = ("anonymous", "robust", "size_free", "unanimous")
    histories = ("short",)
    follows_clients = True

    def __init__(
        self,
        deviations: Positive = 3.0,
        memory: BelowOne = 0.9,
        copy_distance: BelowOne = 0.05,
        clip: AtLeastOne = 2.0,
    ) -> None:
        self.deviations, self.memory = deviations, memory
        self.copy_distance, self.clip = copy_distance, clip
        self.state.update(
            course=None,  # the sum of all past aggregates
            profiles={},  # id -> a fading sum of its unit updates, each turned towards the course
            suspects=set(),  # excluded when last seen
        )

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, ids, state = updates.deltas, updates.ids.tolist(), self.state
        norms = row_norms(rows)
        has_direction = norms >= np.finfo(float).tiny
        to_unit = np.divide(1, norms, out=np.zeros_like(norms), where=has_direction)
        # The only temporary matrix: the short histories overwrite it.
        units = scale_rows(rows, to_unit, out=rows.new_empty(rows.shape))
        course = coordinate_median(units) if state["course"] is None else state["course"]
        orientation = Orientation(ids, units, course, state["profiles"], self.deviations)

        panel = _Panel(was_clear=~np.isin(ids, list(state["suspects"])))
        panel.convict(copies(units, orientation.habits, self.copy_distance), Verdict.OUTLIER)
        panel.convict(noisy(units, panel.trusted, self.deviations), Verdict.NOISE)
        flipped = orientation.flipped(panel.trusted)
        layer = find_output_layer(context, otherwise="label flips are not looked for")
        pulling, unexplained = MarginTest(layer, self.deviations, self.clip).suspects(
            context.history.short(ids, out=units), rows, course, panel.trusted & ~flipped
        )
        del units
        # Either attack can fail both tests.
        panel.convict(flipped & ~unexplained, Verdict.SIGN_FLIP)
        panel.convict(pulling, Verdict.TARGETED)

        weights = updates.multipliers * panel.kept
        scales = clipping_scales(norms, self.clip * float(np.median(norms)))
        delta = combine(rows, normalised(weights) * scales)

        orientation.extend_profiles(
            scaled_rows(rows, to_unit), self.memory, panel.kept, panel.trusted
        )
        state["course"] = delta if state["course"] is None else (course + delta).nan_to_num_()
        state["suspects"] = (state["suspects"] - set(ids)) | set(updates.ids[~panel.kept].tolist())
        return Aggregate(delta, weights, panel.verdicts.tolist())


class _Panel:
    """The round's verdicts so far, and the clients that the next test compares with."""

    def __init__(self, was_clear: np.ndarray) -> None:
        self.verdicts = np.array([Verdict.BENIGN] * len(was_clear), object)
        self._was_clear = was_clear

    @property
    def kept(self) -> np.ndarray:
        return np.asarray(self.verdicts == Verdict.BENIGN)

    @property
    def trusted(self) -> np.ndarray:
        """Kept so far and when last seen, unless that leaves a minority of those kept."""
        clear = self.kept & self._was_clear
        return clear if 2 * clear.sum() > self.kept.sum() else self.kept

    def convict(self, guilty: np.ndarray, verdict: Verdict) -> None:
        self.verdicts[guilty & self.kept] = verdict
