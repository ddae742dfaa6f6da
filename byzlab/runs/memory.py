"""Refusing a run whose state can't fit, before it has used the time to find out."""

import re
import threading
from collections.abc import Callable
from statistics import fmean
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from byzlab.algorithms import Personalised
from byzlab.config.components import class_of, locate
from byzlab.config.settings import Settings
from byzlab.data.limits import host_memory
from byzlab.engines.workload import Workload
from byzlab.errors import BeyondMemory, InputError
from byzlab.protocol.schedules import Schedule
from byzlab.protocol.transport import InProcess
from byzlab.runs.learning import channel_for

if TYPE_CHECKING:
    from server import Server

# A resident client's model, gradient, starting weights, delta, two histories and their ledger.
_RESIDENT_COPIES = 10
_PROCESS_BYTES = 0.6e9  # Python, torch and the kernels
_SCRATCH_MATRICES = 3  # for an attack, a pre-aggregator and a rule
_DATA_COPIES = 3  # as read, as converted, and as split
_MOST_BATCH_BYTES = 4e9
_BYTES_PER_BATCH = 120  # a NumPy array, without its contents
_ALL_TRAINABLE = re.compile(r"byzlab\.models\.(dense|convolutional|recurrent|resnet)\.")
_TOO_LARGE = re.compile(r"can't allocate memory|size calculation overflowed|Overflow when unpack")


def model_within_memory(make: Callable[[], Any], settings: Settings, num_clients: int) -> Any:
    """Build the model, but stop at a layer that can't fit, before its weights are drawn."""
    available, rows = (
        device_memory(torch.device(settings.device)),
        _fewest_rows(settings, num_clients),
    )
    # A user's constructor may go on to freeze a layer, of which no copy is then made.
    early_rows = rows if _ALL_TRAINABLE.match(str(settings.model.get("_target_"))) else 0
    sizes: dict[tuple[int, str], int] = {}
    thread = threading.get_ident()

    def refuse_beyond_memory(size: int, rows: int) -> None:
        if available is not None and (rows + 1) * size > available:
            raise BeyondMemory(
                f"with a model of {size / 1e9:.3g} GB or more, the run needs about "
                f"{(rows + 1) * size / 1e9:.3g} GB, but {settings.device} has "
                f"{available / 1e9:.3g} GB: choose a smaller model"
                + ", or lower per_round"
                * (rows > 1),
                _PROCESS_BYTES + (rows * (1 + _SCRATCH_MATRICES) + 1) * size,
            )

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        if threading.get_ident() == thread and not nn.parameter.is_lazy(parameter):
            sizes[id(module), name] = parameter.nbytes
            refuse_beyond_memory(sum(sizes.values()), early_rows)

    try:
        with nn.modules.module.register_module_parameter_registration_hook(count):
            model = make()
    except (RuntimeError, TypeError) as error:
        if not _TOO_LARGE.search(str(error)):
            raise
        raise InputError("the model has a layer too large for memory: check its sizes") from error
    if isinstance(model, nn.Module):
        trained = (p for p in model.parameters() if p.requires_grad and not nn.parameter.is_lazy(p))
        refuse_beyond_memory(sum(parameter.nbytes for parameter in trained), rows)
    return model


def check_batches(workload: Workload, rows: int) -> None:
    """The engines list the samples of every step of a round before they start."""
    local, size = workload.local, sum(map(len, workload.data.shards)) // workload.data.num_clients
    work = workload.default_instruction.work(size)
    steps, needed = work.steps, rows * (8 * work.samples + _BYTES_PER_BATCH * work.steps)
    if needed > _MOST_BATCH_BYTES:
        raise InputError(
            f"a round's {rows * steps:,.0f} batches need about {needed / 1e9:.3g} GB to list, "
            f"past the limit of {_MOST_BATCH_BYTES / 1e9:g}: lower per_round, or "
            f"local.{'steps' if local.steps else 'epochs'}"
        )


def _fewest_rows(settings: Settings, num_clients: int) -> int:
    """No more updates than the run will hold at once, from the settings alone."""
    if settings.baseline == "global" or locate(settings.transport, "transport") is not InProcess:
        return 0  # A worker holds only its own.
    cohort = min(
        settings.per_round or num_clients, int(num_clients * (1 - settings.evaluation.unseen))
    )
    return cohort if class_of(settings.schedule, "schedule", Schedule).waits_for_cohort else 1


def check_memory(
    settings: Settings, server: "Server", is_resident: bool, workload: Workload
) -> float:
    """The bytes to set aside for the run: its state, with room for its data and scratch work."""
    copies = _model_copies(settings, server, is_resident) | _kept_copies(settings, server, workload)
    rows = len(server.plan.participants) if server.sees_everyone else server.schedule.rows
    return check_copies(copies, rows, server.model.members()[0].nbytes, workload)


def check_copies(copies: dict[str, int], rows: int, model_bytes: int, workload: Workload) -> float:
    """For so many vectors of the model's size, and matrices of `rows` to work on."""
    device, dataset = workload.device, workload.data.dataset
    needed, available = sum(copies.values()) * model_bytes, device_memory(device)
    data = 0 if dataset.is_lazy else dataset.train.inputs.nbytes + dataset.test.inputs.nbytes
    scratch = _SCRATCH_MATRICES * rows * model_bytes + _DATA_COPIES * data
    estimate = _PROCESS_BYTES + needed + scratch
    if available is not None and needed > available:
        largest = max(copies, key=copies.__getitem__)
        raise BeyondMemory(
            f"this run's state needs about {needed / 1e9:.3g} GB, but {device} has "
            f"{available / 1e9:.3g} GB; {copies[largest] * model_bytes / 1e9:.3g} GB of it is "
            f"{largest}, or choose a smaller model",
            estimate,
        )
    return estimate


def device_memory(device: torch.device) -> int | None:
    """In bytes, within a container's or shell's limit; None where the system doesn't say."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return host_memory()


def _model_copies(settings: Settings, server: "Server", is_resident: bool) -> dict[str, int]:
    """The vectors of the model's size that the run will hold, by what they are and their remedy."""
    plan, schedule, histories = server.plan, server.schedule, server.history.keep
    replies = schedule.rows * plan.length.rounds
    met = min(len(plan.participants), replies)
    short = min(settings.server.window * met, replies) if "short" in histories else 0
    is_shared = server.collection.hides_updates
    return {
        "the cohort's updates: lower per_round": schedule.rows * (4 if is_shared else 1),
        "the server's histories: lower num_clients or server.window": (
            short + met * ("long" in histories)
        ),
        **clients_copies(settings, met, is_resident),
        "the local algorithm's payloads: lower per_round": (
            schedule.rows * round(plan.payload_bytes[1] / (plan.model_bytes or 1))
        ),
        "the clients' own models: lower num_clients": met * (settings.baseline == "local"),
        "the groups' models: lower aggregator.groups": (
            2 * len(server.model.weights) if server.model.is_ensemble else 0
        ),
        "the models of replies in flight: lower per_round": schedule.versions,
    }


def _kept_copies(settings: Settings, server: "Server", workload: Workload) -> dict[str, int]:
    """Those that the local algorithm and the compression keep for each client."""
    plan, algorithm = server.plan, server.plan.algorithm
    everyone = len(plan.participants)
    met = min(everyone, server.schedule.rows * plan.length.rounds)
    own = fmean(algorithm.vectors_kept(len(workload.data.shards[c])) for c in plan.participants)
    channel = channel_for(settings, algorithm)
    own += algorithm.keeps_estimates + bool(channel and channel.has_feedback)
    whole = workload.whole().layout.size / workload.layout.size
    own += whole - 1 + whole * (isinstance(algorithm, Personalised) and algorithm.floor)
    fewer = "lower num_clients" + ", raise local.batch_size" * (
        algorithm.vectors_kept(1 << 30) > algorithm.vectors_kept(1)
    )
    return {
        f"what clients keep for the local algorithm and compression: {fewer}": round(met * own),
        "the server's row for each client: lower num_clients": 3 * everyone * server.sees_everyone,
    }


def clients_copies(settings: Settings, count: int, is_resident: bool) -> dict[str, int]:
    local = settings.local
    optimizer_copies = 2 if local.optimizer is not None else int(local.momentum > 0)
    return {
        "kept optimiser state: lower num_clients, set local.keep_state=false": (
            count * optimizer_copies * local.keep_state
        ),
        "resident clients: lower num_clients, use Client as it was shipped": (
            count * _RESIDENT_COPIES * is_resident
        ),
    }
