"""Refusing a run whose state can't fit, before it has used the time to find out."""

import os
from collections.abc import Collection
from pathlib import Path

import torch

from byzlab.config.settings import Settings
from byzlab.errors import InputError
from byzlab.protocol.plan import Plan
from byzlab.protocol.schedules import Schedule

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# A resident client's model, gradient, starting weights, delta, two histories and their ledger.
_RESIDENT_COPIES = 10


def check_memory(
    settings: Settings,
    plan: Plan,
    schedule: Schedule,
    histories: Collection[str],
    is_resident: bool,
    model_bytes: int,
    device: torch.device,
) -> None:
    copies = _model_copies(settings, plan, schedule, histories, is_resident)
    needed, available = sum(copies.values()) * model_bytes, device_memory(device)
    if available is not None and needed > available:
        largest = max(copies, key=copies.__getitem__)
        raise InputError(
            f"this run's state needs about {needed / 1e9:.3g} GB, but {device} has "
            f"{available / 1e9:.3g} GB; {copies[largest] * model_bytes / 1e9:.3g} GB of it is "
            f"{largest}, or choose a smaller model"
        )


def device_memory(device: torch.device) -> int | None:
    """In bytes, within a container's limit; None where the system doesn't say."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    if not hasattr(os, "sysconf"):
        return None
    limits = [path.read_text().strip() for path in map(Path, _CGROUP_LIMITS) if path.is_file()]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def _model_copies(
    settings: Settings,
    plan: Plan,
    schedule: Schedule,
    histories: Collection[str],
    is_resident: bool,
) -> dict[str, int]:
    """The vectors of the model's size that the run will hold, by what they are and their remedy."""
    local, replies = settings.local, schedule.rows * plan.rounds
    met = min(len(plan.participants), replies)
    short = min(settings.server.window * met, replies) if "short" in histories else 0
    optimizer_copies = 2 if local.optimizer is not None else int(local.momentum > 0)
    is_shared = settings.collection.get("name") == "secret_shared"
    return {
        "the cohort's updates: lower per_round": schedule.rows * (4 if is_shared else 1),
        "the server's histories: lower num_clients or server.window": (
            short + met * ("long" in histories)
        ),
        "kept optimiser state: lower num_clients, set local.keep_state=false": (
            met * optimizer_copies * local.keep_state
        ),
        "resident clients: lower num_clients, use Client as it was shipped": (
            met * _RESIDENT_COPIES * is_resident
        ),
        "the local algorithm's payloads and states: lower num_clients": (
            (met + schedule.rows) * round(plan.payload_bytes[1] / (plan.model_bytes or 1))
        ),
        "the clients' own models: lower num_clients": met * (settings.baseline == "local"),
        "the models of replies in flight: lower per_round": schedule.versions,
    }
