"""Per-client measurements: history norms and local tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from byzlab.core.history import History
from byzlab.core.updates import Updates

Scores = dict[int, dict[str, float]]


def history_norms(updates: Updates, history: History) -> dict[int, dict[str, float]]:
    """The L2 norms of each client's last delta, short history and long history."""
    norms = {}
    for client, delta in zip(updates.ids.tolist(), updates.deltas, strict=True):
        if history.count(client):
            vectors = torch.stack([delta, history.short([client])[0], history.long([client])[0]])
            values = vectors.double().norm(dim=1).tolist()
            norms[client] = dict(zip(("last", "short", "long"), values, strict=True))
    return norms


def pooled_scores(
    scores: Mapping[int, Mapping[str, float]], sizes: Mapping[int, int]
) -> dict[str, float]:
    """The `accuracy` and `loss` on all of these clients' samples; NaN if there are none."""
    scored = _scored(scores, sizes)
    total = sum(sizes[client] for client in scored) or np.nan
    return {
        name: sum(scores[client][name] * sizes[client] for client in scored) / total
        for name in ("accuracy", "loss")
    }


def accuracy_spread(
    tests: Mapping[int, Mapping[str, float]], sizes: Mapping[int, int]
) -> dict[str, Any]:
    """The size-weighted mean and percentiles of accuracy, over clients that have test samples."""
    accuracies = [tests[client]["accuracy"] for client in _scored(tests, sizes)]
    if not accuracies:
        return {}
    percentiles = {f"p{q}": float(np.percentile(accuracies, q)) for q in (10, 50, 90)}
    return {"mean": pooled_scores(tests, sizes)["accuracy"], **percentiles}


def _scored(scores: Mapping[int, Mapping[str, float]], sizes: Mapping[int, int]) -> list[int]:
    return [c for c, score in scores.items() if sizes[c] and not np.isnan(score["accuracy"])]
