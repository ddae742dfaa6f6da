"""Refusing a run in which no round could ever get enough replies in time."""

from collections.abc import Callable
from contextlib import suppress

from byzlab.config.settings import Settings
from byzlab.core.layout import ModelState
from byzlab.errors import InputError
from byzlab.instructions.base import Policy
from byzlab.network.host import Host
from byzlab.protocol.costs import CostMeter
from byzlab.protocol.messages import Describe
from byzlab.protocol.plan import Plan
from byzlab.protocol.pool import Pool
from byzlab.protocol.probe import Probe


def refuse_impossible_deadline(
    settings: Settings,
    plan: Plan,
    host: Host,
    pool: Pool,
    model: ModelState,
    policy: Policy,
    check_rows: Callable[[int], None],
) -> None:
    """`check_rows` raises an `InputError` if the defence can't work on that many replies."""
    key = "deadline" if settings.schedule.get("deadline") else "time_budget"
    is_remote = settings.transport.get("spawn") == 0  # Such workers have their own speeds.
    if not (limit := settings.schedule.get(key)) or is_remote:
        return
    infos = {info.id: info for info in host.handle(Describe(clients=plan.participants)).infos}
    probe = Probe(pool, 1, model, plan, {}, CostMeter(), infos)
    forecasts = probe.forecast(dict.fromkeys(plan.participants, plan.default_instruction))
    # Any other policy may ask for as little work as it likes, but the model must still travel.
    is_fixed = type(policy) is Policy
    needed = sorted(f.seconds if is_fixed else f.transfer_seconds for f in forecasts.values())
    # An asynchronous reply may come in any later round.
    allowed = float(limit) * (1 if key == "deadline" else plan.rounds)
    in_time = sum(seconds <= allowed for seconds in needed)
    for rows in range(min(in_time, plan.per_round), 0, -1):
        with suppress(InputError):
            return check_rows(rows)
    enough = f"only {in_time} clients can reply in time, too few for the defence"
    raise InputError(
        f"schedule.{key} = {limit} would skip every round: "
        f"{enough if in_time else 'no client can reply in time'}. Clients need "
        f"{'' if is_fixed else 'at least '}{needed[0]:.3g} to {needed[-1]:.3g} simulated seconds"
    )
