"""How much memory to ask a cluster for."""

import logging
import math
from collections.abc import Iterable

from byzlab.config.composition import Config
from byzlab.config.settings import settings_hash
from byzlab.errors import BeyondMemory
from byzlab.runs.assembly import assemble

logger = logging.getLogger(__name__)

_LEAST_GB = 4  # The estimate leaves out a model's activations and a rule's own state.
_MARGIN = 1.25


def gigabytes_for(configs: Iterable[Config]) -> int:
    """For the largest cell, since the tasks of an array share one request."""
    on_host = (config | {"seed": 0, "device": "cpu"} for config in configs)
    distinct = {settings_hash(config): config for config in on_host}
    gigabytes = max(_LEAST_GB, math.ceil(_MARGIN * max(map(_estimate, distinct.values())) / 1e9))
    if gigabytes > _LEAST_GB:  # An audit asks dozens of times.
        logger.info("asking for %d GB a job; hydra.launcher.mem_gb sets another amount", gigabytes)
    return gigabytes


def _estimate(config: Config) -> float:
    try:
        simulation = assemble(config)
    except BeyondMemory as error:  # A node may have more than this machine.
        return error.needed
    except Exception:  # Its job will report it.
        return 0
    simulation.close()
    return simulation.estimated_bytes
