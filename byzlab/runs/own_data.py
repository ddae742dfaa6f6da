"""A worker whose clients hold data that no other machine has."""

from dataclasses import replace

import numpy as np

from byzlab.config.settings import Settings
from byzlab.data.federated import FederatedData
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.runs.workloads import load_workload


def load_own_data(settings: Settings, clients: list[int]) -> Workload:
    """The whole of this machine's dataset, partitioned among the clients that it hosts."""
    if not clients or settings.num_clients is None:
        raise InputError("--own-data needs --clients, and num_clients for the whole federation")
    if max(clients) >= settings.num_clients:
        raise InputError(f"client ids run from 0 to {settings.num_clients - 1}")
    workload = load_workload(replace(settings, num_clients=len(clients)))
    own = dict(zip(clients, workload.data.shards, strict=True))
    shards = [own.get(client, np.empty(0, np.int64)) for client in range(settings.num_clients)]
    return replace(workload, data=FederatedData(workload.data.dataset, shards, workload.keys))
