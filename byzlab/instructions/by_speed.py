"""Less work for slower clients."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from byzlab.config.ranges import Positive
from byzlab.core.tasks import Instruction
from byzlab.errors import InputError
from byzlab.instructions.base import Briefing, Policy


class BySpeed(Policy):
    """A client that would need more than `seconds` takes the steps that fit, and at least one.

    By default, `seconds` is the median time that the clients met so far need for the full work.
    """

    def __init__(self, seconds: Positive | None = None) -> None:
        self.seconds = seconds
        self.state["full_seconds"] = {}

    def instruct(self, briefing: Briefing) -> Mapping[int, Instruction]:
        instructions = dict.fromkeys(briefing.ids, briefing.default)
        forecasts, known = briefing.probe.forecast(instructions), self.state["full_seconds"]
        if not any(forecast.seconds for forecast in forecasts.values()):
            raise InputError("instructions=by_speed needs a server that knows its clients' speeds")
        known.update((client, forecast.seconds) for client, forecast in forecasts.items())
        allowed = self.seconds or float(np.median(list(known.values())))
        for client, forecast in forecasts.items():
            if forecast.seconds > allowed and forecast.compute_seconds > 0:
                share = (allowed - forecast.transfer_seconds) / forecast.compute_seconds
                # Steps take whole batches, where an epoch's last one may be short.
                steps = max(1, int(share * forecast.samples / forecast.batch_size))
                instructions[client] = replace(briefing.default, steps=steps)
        return instructions
