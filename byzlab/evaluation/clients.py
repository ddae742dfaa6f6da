"""Per-client measurements: history norms and local tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from byzlab.core.history import History
from byzlab.core.updates import Updates
from byzlab.objectives import Objective

Scores = dict[int, dict[str, float]]


def history_norms(updates: Updates, history: History) -> dict[int, dict[str, float]]:
    """The L2 norms of each client's last delta, short history and long history."""
    norms = {}
    for client, delta in zip(updates.ids.tolist(), updates.deltas, strict=True):
        if history.count(client):
            vectors = torch.stack([delta, history.short([client])[0], history.long([client])[0]])
            norms[client] = vectors.double().norm(dim=1)
    rows = torch.stack(list(norms.values())).tolist() if norms else []
    return {
        client: dict(zip(("last", "short", "long"), row, strict=True))
        for client, row in zip(norms, rows, strict=True)
    }


def pooled_scores(
    objective: Objective, scores: Scores, sizes: Mapping[int, int]
) -> dict[str, float]:
    """The headline metric and the `loss` on all these clients' samples; NaN if there are none."""
    name, scored = objective.headline, scored_clients(objective, scores, sizes)
    if not scored:
        return {name: np.nan, "loss": np.nan}
    counts = [sizes[client] for client in scored]
    return {
        name: objective.pool([scores[client][name] for client in scored], counts),
        "loss": sum(scores[client]["loss"] * sizes[client] for client in scored) / sum(counts),
    }


def spread(objective: Objective, tests: Scores, sizes: Mapping[int, int]) -> dict[str, Any]:
    """The headline metric pooled, and its percentiles, over clients that have test samples."""
    name = objective.headline
    if not (values := [tests[client][name] for client in scored_clients(objective, tests, sizes)]):
        return {}
    percentiles = {f"p{q}": float(np.percentile(values, q)) for q in (10, 50, 90)}
    return {"mean": pooled_scores(objective, tests, sizes)[name], **percentiles}


def scored_clients(objective: Objective, scores: Scores, sizes: Mapping[int, int]) -> list[int]:
    return [c for c, own in scores.items() if sizes[c] and not np.isnan(own[objective.headline])]
