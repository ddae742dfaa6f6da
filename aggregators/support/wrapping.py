"""Rules that are built on another rule."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from byzlab.config.components import Node
from byzlab.config.options import rule_node
from byzlab.core.doubles import Double
from byzlab.core.updates import Updates
from byzlab.errors import InputError, TooFewRows
from byzlab.protocol.judgement import Aggregate, Context

from ..base import Aggregator
from .adopted import build_rule
from .needs import Needs

# An option's name, a mapping with `name` or `_target_` and its parameters, or a rule.
Base = str | Node | Aggregator


class Wrapper(Aggregator):
    """Takes on its base rule's needs and state, and makes only claims that the base makes."""

    def __init__(self, base: Base) -> None:
        self.base = rule = _built(base)
        if rule.needs.budget is not None:
            raise InputError(
                f"{type(self).__name__} would look at updates before the noise of its base, "
                f"{type(rule).__name__}, so no epsilon would hold: choose another base"
            )
        if rule.needs.grouping is not None:
            raise InputError(
                f"{type(rule).__name__} keeps its groups apart, and {type(self).__name__} would "
                "look at them all: make it the outer rule"
            )
        if rule.needs.prepares_rows:
            raise InputError(
                f"{type(rule).__name__} acts on the rows as they arrive, before "
                f"{type(self).__name__} could: make it the outer rule"
            )
        self.claims = [claim for claim in self.claims if claim in rule.claims]

    @property
    def needs(self) -> Needs:
        return replace(super().needs | self.base.needs, has_outer_stage=True)

    def check(self, n: int, f: int) -> None:
        self.check_base(n, f, removed=0)

    def check_base(self, n: int, f: int, removed: int) -> None:
        try:
            self.base.require(n - removed >= 1, "at least one row", n - removed, f)
            self.base.check(n - removed, f)
        except TooFewRows as error:
            given = f"{n} rows less {removed}" if removed else "the rows"
            raise TooFewRows(f"{type(self).__name__} gives its base {given}: {error}") from None

    def broadcast(self, weights: Tensor, context: Context) -> Tensor:
        return self.base.broadcast(weights, context)

    def state_dict(self) -> dict[str, Any]:
        return {"own": super().state_dict(), "base": self.base.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state["own"])
        self.base.load_state_dict(state["base"])


def answer_of(rule: Aggregator, updates: Updates, context: Context) -> Aggregate:
    answer = rule.aggregate(updates, context)
    return answer if isinstance(answer, Aggregate) else Aggregate(answer)


def trial_of(rule: Double[Aggregator], updates: Updates, context: Context) -> Tensor:
    """The step that the rule would take, with no effect on it or on the rows."""
    context = replace(context, log={}).with_own_inputs()
    with rule.copy().acting() as copy:
        return answer_of(copy, updates.copy(), context).delta.clone()


def _built(base: Base) -> Aggregator:
    if isinstance(base, str | Mapping):
        return build_rule(rule_node(base), "aggregator.base")
    if not isinstance(base, Aggregator):
        raise InputError(f"the base {type(base).__name__} must subclass aggregators.Aggregator")
    return base
