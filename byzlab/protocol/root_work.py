"""How much the server trains on its root set."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import median, median_low

from byzlab.core.tasks import Instruction
from byzlab.protocol.plan import Plan


def root_instruction(
    plan: Plan, instructions: Mapping[int, Instruction], sizes: Mapping[int, float]
) -> Instruction:
    """The round's median rate and number of steps.

    FLTrust scales every row to the root's length, so a root that did less work than the clients
    would hold the whole run back.
    """
    default = plan.default_instruction
    rates = [instruction.lr for instruction in instructions.values()]
    typical = replace(default, lr=median(rates or [default.lr]))
    work = [
        instruction.work(int(size), plan.drop_last)
        for client, instruction in instructions.items()
        if (size := sizes.get(client, 0)) >= 1
    ]
    if not work:
        return typical
    steps, batch_size = median_low(w.steps for w in work), median_low(w.batch_size for w in work)
    return replace(typical, steps=steps, batch_size=batch_size, minibatch=None)
