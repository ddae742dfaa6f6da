"""A dataset with each client's part of it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from byzlab.config.ranges import PositiveCount
from byzlab.core.randomness import Keys
from byzlab.data.dataset import Dataset, Split
from byzlab.data.partitions import Shards, deal, shards_of, top_up
from byzlab.errors import InputError

HeldOut = Literal["test", "validation"]


def divide(
    partition: Callable[..., Iterable[ArrayLike]],
    dataset: Dataset,
    num_clients: int,
    rng: np.random.Generator,
    holders: PositiveCount | None = None,
) -> Shards:
    """Partition the data among the first `holders` clients. The others get one sample each."""
    samples, holders = len(dataset.train), holders or num_clients
    if num_clients > samples:
        raise InputError(f"num_clients = {num_clients} exceeds the {samples} training samples")
    if holders > num_clients:
        raise InputError(f"partition.holders = {holders} exceeds the {num_clients} clients")
    shards = [np.asarray(s) for s in partition(dataset=dataset, num_clients=holders, rng=rng)]
    if len(shards) != holders:
        raise InputError(f"the partition made {len(shards)} parts for {holders} clients")
    for client, shard in enumerate(shards):
        is_list = shard.ndim == 1 and len(shard) > 0 and shard.dtype.kind in "iu"
        if not is_list or shard.min() < 0 or shard.max() >= samples:
            raise InputError(
                f"the partition must give client {client} one or more sample numbers "
                f"from 0 to {samples - 1}"
            )
    if holders == num_clients:
        return shards
    return top_up(shards + [shards[0][:0]] * (num_clients - holders), 1, rng)


@dataclass(eq=False)
class FederatedData:
    dataset: Dataset
    shards: Shards  # by client id; an entry may be replaced between rounds
    keys: Keys
    validation_shards: dict[int, np.ndarray] = field(default_factory=dict)
    fakes: range = range(0)  # the last ids: clients that an attacker has added, with no samples

    @property
    def num_clients(self) -> int:
        return len(self.shards)

    def add_fakes(self, count: int) -> None:
        empty = [np.empty(0, np.int64)] * count
        self.test_shards = [*self.test_shards, *empty]
        self.fakes = range(self.num_clients, self.num_clients + count)
        self.shards = [*self.shards, *empty]

    def class_counts(self) -> np.ndarray:
        """`[clients, classes]`: training samples."""
        labels, classes = self.dataset.strata(self.dataset.train), self.dataset.num_strata
        return np.stack([np.bincount(labels[shard], minlength=classes) for shard in self.shards])

    @cached_property
    def test_shards(self) -> Shards:
        """Each client's own test samples if it has any, else a share with its class mix."""
        test = self.dataset.test
        if self._natural_owners is not None and test.owners is not None:
            by_owner = shards_of(test.owners, int(self._natural_owners.max()) + 1)
            return [by_owner[owner] for owner in self._natural_owners]
        labels, counts = self.dataset.strata(test), self.class_counts()
        owners = np.empty(len(labels), np.int64)
        rng = self.keys.rng("test shards")
        for label in np.unique(labels):
            samples = rng.permutation(np.flatnonzero(labels == label))
            shares = counts[:, label] if counts[:, label].any() else counts.sum(axis=1)
            owners[samples] = deal(len(samples), shares)
        return shards_of(owners, self.num_clients)

    def held_out(self, which: HeldOut, ids: Iterable[int]) -> tuple[Split, Shards]:
        """The samples that these clients are scored on, and each client's indices."""
        if which == "test":
            return self.dataset.test, [self.test_shards[client] for client in ids]
        return self.dataset.train, [self.validation_shards[client] for client in ids]

    def group(self, client: int) -> str | None:
        if (
            self._natural_owners is None
            or self.dataset.owner_groups is None
            or client in self.fakes
        ):
            return None
        return self.dataset.owner_groups[self._natural_owners[client]]

    def withdraw(self, count: int, among: Collection[int] | None = None) -> np.ndarray:
        """Take random samples away from all the clients, or these, leaving each at least one."""
        givers = range(self.num_clients) if among is None else among
        spare = np.concatenate([self.shards[client][1:] for client in givers])
        spare = spare[np.sort(np.unique(spare, return_index=True)[1])]  # Clients may share some.
        if count > len(spare):
            raise InputError(
                f"a root set of {count} is more than the {len(spare)} spare samples"
                + " of its group" * (among is not None)
            )
        taken = self.keys.rng("root set").choice(spare, count, replace=False)
        stays = np.ones(len(self.dataset.train), bool)
        stays[taken] = False
        self.shards = [s[stays[s]] if c in givers else s for c, s in enumerate(self.shards)]
        return taken

    @cached_property
    def _natural_owners(self) -> np.ndarray | None:
        """Each client's id in the data, if the partition matches those ids one to one."""
        owners = self.dataset.train.owners
        if owners is None or any(len(np.unique(owners[shard])) != 1 for shard in self.shards):
            return None
        firsts = np.array([owners[shard[0]] for shard in self.shards])
        return firsts if len(np.unique(firsts)) == len(firsts) else None


class ReplacedShards:
    """Saves the shards that a program has replaced since this was made."""

    def __init__(self, data: FederatedData) -> None:
        self._data, self._dealt = data, list(data.shards)

    def state_dict(self) -> dict[str, Any]:
        pairs = enumerate(zip(self._data.shards, self._dealt, strict=True))
        return {str(client): np.asarray(now) for client, (now, dealt) in pairs if now is not dealt}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._data.shards[:] = (state.get(str(c), dealt) for c, dealt in enumerate(self._dealt))
