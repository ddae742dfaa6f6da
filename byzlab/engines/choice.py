"""The fixed rule behind `engine=auto`."""

import logging
from collections.abc import Callable

from torch import Tensor, nn

from byzlab.core.layout import Layout
from byzlab.engines.batched import BatchedEngine
from byzlab.engines.compiled.engine import CompiledEngine
from byzlab.engines.compiled.program import Program
from byzlab.engines.compiled.translation import Untranslatable, translate
from byzlab.engines.loop import ClientLike, LoopEngine
from byzlab.engines.workload import Engine, Workload
from byzlab.errors import InputError

logger = logging.getLogger(__name__)


def choose_program(wanted: str, model: nn.Module, layout: Layout, inputs: Tensor) -> Program | None:
    """The model for the compiled kernels, unless they can't run it or torch's are wanted."""
    if wanted not in ("auto", "compiled"):
        return None
    try:
        return translate(model, layout, inputs)
    except Untranslatable as obstacle:
        if wanted == "compiled":
            raise InputError(_impossible(wanted, str(obstacle), "auto")) from None
        return None


def choose_engine(
    wanted: str, workload: Workload, make_client: Callable[..., ClientLike], customised: str | None
) -> Engine:
    """The fastest engine that would ignore nothing, unless another is wanted.

    `customised` says how the client differs from the one that the fast engines stand for.
    """
    obstacle = None
    if customised is not None:
        obstacle = customised
    elif workload.data.dataset.is_lazy:  # Its transforms draw from the global generators.
        obstacle = "dataset.lazy is set"
    elif workload.local.optimizer is not None:
        obstacle = "local.optimizer is set"
    elif workload.traits.unbatchable is not None:
        obstacle = f"the model can't be batched ({workload.traits.unbatchable})"

    if obstacle is None and wanted != "loop":
        program = workload.program
        return BatchedEngine(workload) if program is None else CompiledEngine(workload, program)
    if wanted == "auto":
        logger.info("using the loop engine, since %s", obstacle)
    elif wanted != "loop":
        raise InputError(_impossible(wanted, str(obstacle), "loop"))
    return LoopEngine(workload, make_client, resident=customised is not None)


def _impossible(wanted: str, obstacle: str, instead: str) -> str:
    return f"engine={wanted} is impossible, since {obstacle}: use engine={instead}"
