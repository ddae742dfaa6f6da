"""Samples and clients that are kept out of training."""

from collections.abc import Collection

import numpy as np

from byzlab.core.randomness import Keys
from byzlab.data.federated import FederatedData
from byzlab.errors import InputError


def withhold_validation(data: FederatedData, share: float) -> None:
    """Take this share of each client's training samples away, leaving it at least one."""
    data.validation_shards = dict.fromkeys(range(data.num_clients), np.empty(0, np.int64))
    if not share:
        return
    if np.bincount(np.concatenate(data.shards)).max() > 1:
        raise InputError("clients share samples, so one's validation samples would train another")
    _ = data.test_shards  # Test shards follow the class mix, so fix them before it changes.
    for client, shard in enumerate(data.shards):
        count = min(round(share * len(shard)), max(0, len(shard) - 1))
        chosen = data.keys.rng("validation", client).permutation(len(shard))[:count]
        data.validation_shards[client] = shard[chosen]
        data.shards[client] = np.delete(shard, chosen)
    if not any(map(len, data.validation_shards.values())):
        raise InputError(f"evaluation.validation = {share} holds out no sample: raise it")


def choose_unseen(num_clients: int, share: float, roles: Collection[int], keys: Keys) -> list[int]:
    """Clients that never train. None has a role in an attack, so no attacker is lost."""
    if not share:
        return []
    count = round(share * num_clients)
    plain = [c for c in keys.rng("unseen").permutation(num_clients).tolist() if c not in roles]
    if not 0 < count <= min(len(plain), num_clients - 1):
        raise InputError(
            f"evaluation.unseen = {share} is {count} of {num_clients} clients, but must be "
            f"from 1 to {min(len(plain), num_clients - 1)}"
        )
    return sorted(plain[:count])
