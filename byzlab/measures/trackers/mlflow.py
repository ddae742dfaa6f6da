"""A run's numbers in MLflow."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from byzlab.measures.trackers.base import PROJECT, Scalars, Tracker

_STATUSES = {"failed": "FAILED", "interrupted": "KILLED"}
_FINAL = "final/"  # A summary's field may share its name with a round's, and mean their total.


class MLflow(Tracker):
    """It uses the client, which leaves a calling script's active run alone."""

    name = "mlflow"

    def open(self) -> int:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        # Two cells that both create its local database would leave it broken.
        with FileLock(user_cache_path("byzlab", ensure_exists=True) / "mlflow.lock"):
            self._client = client = MlflowClient()
        experiment = os.environ.get("MLFLOW_EXPERIMENT_ID") or self._named_experiment()
        # MLflow chooses a run's id itself, so ours is a tag.
        if found := client.search_runs([experiment], f"tags.byzlab_id = '{self.sent.id}'"):
            self._id = found[0].info.run_id
            client.update_run(self._id, status="RUNNING")
            return int(found[0].data.metrics.get("round", 0))
        tags = {"byzlab_id": self.sent.id, "experiment": self.experiment or "none"}
        self._id = client.create_run(experiment, None, tags, self.folder.path.name).info.run_id
        client.log_batch(self._id, params=[Param(*pair) for pair in _parameters(self.settings)])
        return 0

    def write(self, round_number: int, scalars: Scalars) -> None:
        self._log(scalars | {"round": round_number}, round_number)

    def close(self, status: str, scalars: Scalars) -> None:
        self._log({_FINAL + name: value for name, value in scalars.items()}, self.sent.rounds)
        self._client.set_tag(self._id, "status", status)
        self._client.set_terminated(self._id, _STATUSES.get(status, "FINISHED"))

    def _log(self, scalars: Scalars, step: int) -> None:
        from mlflow.entities import Metric

        now = time.time_ns() // 1_000_000
        metrics = [Metric(_key(name), value, now, step) for name, value in scalars.items()]
        self._client.log_batch(self._id, metrics)

    def _named_experiment(self) -> str:
        from mlflow import MlflowException

        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
        if self._client.get_experiment_by_name(name) is None:
            with suppress(MlflowException):  # Another cell of the sweep may just have made it.
                return str(self._client.create_experiment(name))
        found: Any = self._client.get_experiment_by_name(name)
        return str(found.experiment_id)


def _parameters(node: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in node.items():
        if isinstance(value, Mapping):
            yield from _parameters(value, f"{prefix}{key}.")
        else:
            yield _key(f"{prefix}{key}"), str(value)


def _key(name: str) -> str:
    """MLflow refuses other characters."""
    return re.sub(r"[^\w./ -]", "_", name)
