"""The fixed rule behind `engine=auto`."""

import logging
from collections.abc import Callable

from byzlab.engines.batched import BatchedEngine
from byzlab.engines.loop import LoopEngine, Trainable
from byzlab.engines.workload import Engine, Workload
from byzlab.errors import InputError

logger = logging.getLogger(__name__)


def choose_engine(
    wanted: str, workload: Workload, make_client: Callable[..., Trainable], subclassed: bool
) -> Engine:
    """The batched engine, unless the loop is wanted or batching would ignore something."""
    obstacle = None
    if subclassed:
        obstacle = "the client is a subclass of Client"
    elif workload.local.optimizer is not None:
        obstacle = "local.optimizer is set"
    elif workload.traits.unbatchable is not None:
        obstacle = f"the model can't be batched ({workload.traits.unbatchable})"

    if obstacle is None and wanted != "loop":
        return BatchedEngine(workload)
    if wanted == "batched":
        raise InputError(f"engine=batched is impossible, since {obstacle}: use engine=loop")
    if wanted == "auto":
        logger.info("using the loop engine, since %s", obstacle)
    return LoopEngine(workload, make_client, resident=subclassed)
