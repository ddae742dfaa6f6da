"""Byrd-SAGA.

Wu, Ling, Chen and Giannakis, "Federated Variance-Reduced Stochastic Gradient Descent with
Robustness to Byzantine Attacks", IEEE Transactions on Signal Processing, 2020.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.algorithms.base import GradientEstimator
from byzlab.algorithms.cohort import Cohort
from byzlab.core.matrices import finite_rows


class Saga(GradientEstimator):
    """A client sends a random batch's new gradient - its stored one + the mean of its table.

    Its samples are cut into fixed batches, with a row of the table each, which it fills in its
    first round. `local.batch_size=1` gives the paper's method.
    """

    def vectors_kept(self, samples: int) -> int:
        return 1 + self._count(samples)

    def samples_processed(self, planned: int, held: int, round_number: int, is_first: bool) -> int:
        return planned + held * is_first

    def train_cohort(self, cohort: Cohort) -> Tensor:
        self._fill_tables(cohort)
        counts = [len(state["table"]) for state in cohort.states]
        seeds = (self.keys.integer("saga", task.client, task.round) for task in cohort.tasks)
        picks = [seed % count for seed, count in zip(seeds, counts, strict=True)]
        new = self._steps(cohort, picks)
        sent, is_finite = torch.empty_like(new), finite_rows(new)
        for row, (state, pick) in enumerate(zip(cohort.states, picks, strict=True)):
            change = torch.sub(new[row], state["table"][pick], out=new.new_empty(new.shape[1]))
            torch.add(state["mean"], change, out=sent[row])
            if is_finite[row]:
                state["table"][pick] = new[row]
                state["mean"].add_(change, alpha=1 / counts[row])
        return sent

    def _count(self, samples: int) -> int:
        return max(1, samples // self.batch_size)

    def _steps(self, cohort: Cohort, picks: list[int | None] | list[int]) -> Tensor:
        """Each batch is weighted by its size, so that a table's mean is the full gradient."""
        batches, weights = [], []
        for shard, pick in zip(cohort.shards, picks, strict=True):
            count = self._count(len(shard))
            batches.append(shard[:0] if pick is None else shard[pick::count])
            weights.append(len(batches[-1]) * count / max(1, len(shard)))
        [steps] = cohort.steps(batches, cohort.weights)
        return steps if np.all(np.equal(weights, 1)) else steps * steps.new_tensor(weights)[:, None]

    def _fill_tables(self, cohort: Cohort) -> None:
        tables = {
            row: cohort.weights.new_empty(self._count(len(shard)), len(cohort.weights))
            for row, (shard, state) in enumerate(zip(cohort.shards, cohort.states, strict=True))
            if "table" not in state
        }
        for pick in range(max(map(len, tables.values()), default=0)):
            wanted = [row for row, table in tables.items() if pick < len(table)]
            picks = [pick if row in wanted else None for row in range(len(cohort.tasks))]
            steps = self._steps(cohort, picks).nan_to_num_(0.0, 0.0, 0.0)
            for row in wanted:
                tables[row][pick] = steps[row]
        for row, table in tables.items():
            cohort.states[row].update(table=table, mean=table.mean(dim=0))
