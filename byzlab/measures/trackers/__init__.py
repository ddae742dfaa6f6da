"""Measures that send a run's numbers to an experiment tracker.

The runner adds them, and assembly must not import them: what it imports enters a run's name.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from byzlab.measures.trackers.base import Tracker
from byzlab.measures.trackers.mlflow import MLflow
from byzlab.measures.trackers.tensorboard import TensorBoard
from byzlab.measures.trackers.wandb import WeightsAndBiases
from byzlab.store.folder import RunFolder
from byzlab.store.tracking import asked_trackers, trackers_behind

_TRACKERS = {kind.name: kind for kind in (TensorBoard, WeightsAndBiases, MLflow)}


@contextmanager
def tracking(folder: RunFolder, config: Mapping[str, Any]) -> Iterator[list[Tracker]]:
    """The trackers that the config asks for, which have the rounds that are logged so far."""
    with ExitStack() as stack:
        yield [stack.enter_context(_TRACKERS[n](folder, config)) for n in asked_trackers(config)]


def send_stored(folder: RunFolder, config: Mapping[str, Any]) -> None:
    """Give the trackers what they lack of a run that has ended."""
    for name in trackers_behind(folder, config):
        with _TRACKERS[name](folder, config):
            pass
