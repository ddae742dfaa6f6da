"""The fixed rule behind `engine=auto`."""

import logging
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from torch import nn

from byzlab.config.settings import Settings
from byzlab.core.layout import Layout
from byzlab.data.federated import FederatedData
from byzlab.engines.batched import BatchedEngine
from byzlab.engines.compiled.engine import CompiledEngine
from byzlab.engines.compiled.program import Program
from byzlab.engines.compiled.translation import Untranslatable, translate
from byzlab.engines.loop import ClientLike, LoopEngine
from byzlab.engines.optimizers import is_torchs_own
from byzlab.engines.traits import Traits
from byzlab.engines.winograd_layers import fits_winograd
from byzlab.engines.workload import Engine, Workload, instruction_of
from byzlab.errors import InputError

logger = logging.getLogger(__name__)


class _Costs(NamedTuple):
    """In seconds, as measured on one core."""

    compiling: float  # with nothing cached
    step: float  # what the kernels save on plain torch: in each step,
    weight: float  # for each weight in it,
    flop: float  # and for each of its FLOPs


_DENSE = _Costs(compiling=8, step=2e-4, weight=2e-9, flop=0)
_SMALL_AND_DENSE = _Costs(compiling=8, step=8e-6, weight=0, flop=0)  # against a batched stack
_CONVOLUTIONAL = _Costs(compiling=15, step=1.5e-3, weight=2e-9, flop=2e-11)
_STEPS_IN_SETTING_UP = 2  # Loading a client's model and reading its delta cost as much.
_SMALL_BELOW = 1 << 14  # weights
_WINOGRAD_FROM = 1 << 24  # FLOPs for one sample's outputs


def choose_program(
    settings: Settings, model: nn.Module, layout: Layout, traits: Traits, data: FederatedData
) -> Program | None:
    """The model for the compiled kernels, unless they can't run it or torch's are wanted."""
    wanted, inputs = settings.engine, data.dataset.train.inputs
    if wanted == "compiled" and settings.precision != "float32":
        raise InputError(_impossible(wanted, "it computes in float32 only", "auto"))
    is_open = wanted == "auto" and settings.precision != "float64"
    is_long = is_open and _repays_compiling(settings, layout.size, traits, data)
    if data.dataset.irregular or not (is_long or wanted == "compiled"):
        return None
    try:
        return translate(model, layout, inputs)
    except Untranslatable as obstacle:
        if wanted == "compiled":
            raise InputError(_impossible(wanted, str(obstacle), "auto")) from None
        return None


def wants_winograd(settings: Settings, model: nn.Module, traits: Traits) -> bool:
    """Whether to compile that kernel, which a model this large repays within a round or two."""
    return (
        settings.engine != "loop"
        and traits.channels_last
        and traits.forward_flops >= _WINOGRAD_FROM
        and any(fits_winograd(layer) and layer.weight.is_cpu for layer in model.modules())
    )


def _repays_compiling(
    settings: Settings, weights: int, traits: Traits, data: FederatedData
) -> bool:
    """Whether a first run, which compiles, should still end sooner than plain torch's."""
    work = instruction_of(settings.local).work(round(fmean(map(len, data.shards))))
    costs = _CONVOLUTIONAL if traits.convolutional else _DENSE
    if traits.dense is not None and weights < _SMALL_BELOW:
        costs = _SMALL_AND_DENSE
    saved = (work.steps + _STEPS_IN_SETTING_UP) * (costs.step + weights * costs.weight)
    saved += work.samples * traits.training_flops * costs.flop
    return settings.rounds * (settings.per_round or data.num_clients) >= costs.compiling / saved


def choose_engine(
    wanted: str, workload: Workload, make_client: Callable[..., ClientLike], customised: str | None
) -> Engine:
    """The fastest engine that would ignore nothing, unless another is wanted.

    `customised` says how the client differs from the one that the fast engines stand for.
    """
    obstacle = None
    if customised is not None:
        obstacle = customised
    elif workload.data.dataset.irregular is not None:
        obstacle = workload.data.dataset.irregular
    elif workload.data.dataset.is_lazy and workload.device.type != "cpu":
        obstacle = "dataset.lazy is set"
    elif workload.local.optimizer is not None and not is_torchs_own(workload.local):
        obstacle = "local.optimizer is not one of torch's"
    elif workload.traits.unbatchable is not None and not workload.traits.trains_alone:
        obstacle = f"the model can't be batched ({workload.traits.unbatchable})"

    if obstacle is None and wanted != "loop":
        program = None if workload.is_mixed else workload.program
        return BatchedEngine(workload) if program is None else CompiledEngine(workload, program)
    if wanted == "auto":
        logger.info("using the loop engine, since %s", obstacle)
    elif wanted != "loop":
        raise InputError(_impossible(wanted, str(obstacle), "loop"))
    return LoopEngine(workload, make_client, resident=customised is not None)


def _impossible(wanted: str, obstacle: str, instead: str) -> str:
    return f"engine={wanted} is impossible, since {obstacle}: use engine={instead}"
