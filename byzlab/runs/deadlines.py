"""Refusing a run in which no round could ever get enough replies in time."""

from contextlib import suppress
from typing import TYPE_CHECKING

from byzlab.config.settings import Settings
from byzlab.errors import InputError
from byzlab.instructions.base import Policy
from byzlab.network.host import Host
from byzlab.protocol.costs import CostMeter
from byzlab.protocol.messages import Describe
from byzlab.protocol.probe import Probe

if TYPE_CHECKING:
    from server import Server


def refuse_impossible_deadline(settings: Settings, server: "Server", host: Host) -> None:
    plan = server.plan
    key = "deadline" if settings.schedule.get("deadline") else "time_budget"
    is_remote = settings.transport.get("spawn") == 0  # Such workers have their own speeds.
    if not (limit := settings.schedule.get(key)) or is_remote:
        return
    infos = {info.id: info for info in host.handle(Describe(clients=plan.participants)).infos}
    probe = Probe(server.pool, 1, server.model, plan, {}, CostMeter(), infos)
    forecasts = probe.forecast(dict.fromkeys(plan.participants, plan.default_instruction))
    # Any other policy may ask for as little work as it likes, but the model must still travel.
    is_fixed = type(server.policy) is Policy
    needed = sorted(f.seconds if is_fixed else f.transfer_seconds for f in forecasts.values())
    # An asynchronous reply may come in any later round.
    allowed = float(limit) * (1 if key == "deadline" else plan.length.rounds)
    in_time = sum(seconds <= allowed for seconds in needed)
    for rows in range(min(in_time, plan.per_round), 0, -1):
        with suppress(InputError):
            return server.check_cohort(rows)
    enough = f"only {in_time} clients can reply in time, too few for the defence"
    raise InputError(
        f"schedule.{key} = {limit} would skip every round: "
        f"{enough if in_time else 'no client can reply in time'}. Clients need "
        f"{'' if is_fixed else 'at least '}{needed[0]:.3g} to {needed[-1]:.3g} simulated seconds"
    )
