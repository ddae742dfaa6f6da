"""A defence's questions to clients, about models that it is considering."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.layout import ModelState
from byzlab.errors import InputError
from byzlab.protocol.costs import SCALAR_BYTES
from byzlab.protocol.messages import Message, Report, reports
from byzlab.protocol.pool import column, counts, distinct
from byzlab.protocol.probe import Probe


@dataclass(frozen=True, kw_only=True)
class AskClassLosses(Message):
    """The `Report` has the `samples` used, and a column under each class's number."""

    round: int
    model: ModelState
    classes: PositiveCount
    per_class: PositiveCount
    author: int | None

    @property
    def names(self) -> list[str]:
        return list(map(str, range(self.classes)))

    def is_answered_by(self, reply: Message) -> bool:
        return reports(reply, Report, "samples", *self.names)


def ask_validators(
    probe: Probe, weights: Tensor, ids: Sequence[int], per_class: int, author: int | None = None
) -> np.ndarray:
    plan = probe.plan
    question = AskClassLosses(
        clients=distinct(ids),
        round=probe.round,
        model=ModelState(weights, probe.state.buffers),
        classes=plan.num_strata,
        per_class=per_class,
        author=author,
    )
    answers = probe.pool.send(question)
    flops = counts(column(answers, "samples", ids)) * plan.forward_flops
    probe.meter.charge(ids, plan.model_bytes, SCALAR_BYTES * plan.num_strata, flops)
    return np.stack([column(answers, name, ids) for name in question.names], axis=1)


def undeclared(*_: Any, **__: Any) -> NoReturn:
    """The privacy account and the audit go by what a rule declares."""
    raise InputError("a rule that calls context.validate must set asks_clients = True")
