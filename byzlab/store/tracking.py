"""Which experiment trackers a config asks for, and how much of a run each has been sent."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

from byzlab.config.hydra_errors import missing_extra
from byzlab.config.settings import digest
from byzlab.core.files import replacing
from byzlab.store.folder import RunFolder

# Each is a setting, an extra, a module and a folder in the run. These variables say where it sends.
_DESTINATIONS = {
    "tensorboard": (),
    "wandb": ("WANDB_MODE", "WANDB_BASE_URL", "WANDB_ENTITY", "WANDB_PROJECT"),
    "mlflow": ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"),
}
_FILE = "sent.json"


@dataclass
class Sent:
    """It is kept apart from the checkpoint, since a run may be killed before it has one."""

    destination: str
    id: str = field(default_factory=lambda: uuid4().hex)  # of the tracker's run
    rounds: int = 0  # at least these have arrived
    has_summary: bool = False


def asked_trackers(config: Mapping[str, Any]) -> list[str]:
    return [name for name in _DESTINATIONS if config.get(name)]


def require_trackers(config: Mapping[str, Any]) -> None:
    for name in asked_trackers(config):
        spec = find_spec(name)
        if spec is None or not spec.has_location:  # W&B leaves a folder of its own name behind.
            raise missing_extra(f"{name}=true", name)


def trackers_behind(folder: RunFolder, config: Mapping[str, Any]) -> list[str]:
    """Those that are asked for, and don't have the whole run."""
    return [name for name in asked_trackers(config) if not read_sent(folder, name).has_summary]


def read_sent(folder: RunFolder, tracker: str) -> Sent:
    """A new record if there is none for today's destination."""
    destination = digest([os.environ.get(name) for name in _DESTINATIONS[tracker]])[:12]
    with suppress(OSError, ValueError, TypeError):
        sent = Sent(**json.loads((folder.path / tracker / _FILE).read_bytes()))
        if sent.destination == destination:
            return sent
    return Sent(destination)


def write_sent(folder: RunFolder, tracker: str, sent: Sent) -> None:
    (folder.path / tracker).mkdir(exist_ok=True)
    with replacing(folder.path / tracker / _FILE) as file:
        file.write(json.dumps(asdict(sent)).encode())
