"""A whole defence: validate, record history, pre-aggregate, aggregate."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from operator import attrgetter, or_
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from byzlab.config.components import Node, build, parameters_of
from byzlab.config.options import option_node
from byzlab.config.settings import ServerSettings
from byzlab.core.doubles import Double
from byzlab.core.edits import is_still
from byzlab.core.forms import Form, form_of
from byzlab.core.history import History
from byzlab.core.layout import Layout, ModelState
from byzlab.core.randomness import Keys
from byzlab.core.reach import Reach, names_of
from byzlab.core.run_length import RunLength
from byzlab.core.updates import Updates
from byzlab.engines.function import Samples
from byzlab.errors import InputError, TooFewRows
from byzlab.objectives import Objective
from byzlab.protocol.collection import Collection
from byzlab.protocol.judgement import Aggregate, Context, Outcome, Verdict, Watcher
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods
from byzlab.protocol.optimizer import ServerOptimizer
from byzlab.protocol.understudy import OpenRound, Understudy
from byzlab.tracing import Tracing

from .base import Aggregator, PreAggregator, Stage
from .kernels.means import normalised, weighted_mean
from .kernels.order import coordinate_median
from .support.adopted import build_rule
from .support.needs import Needs
from .support.standalone import Model, with_model

logger = logging.getLogger(__name__)

_UNCHANGED = Aggregator.broadcast


class Defence:
    """A rule behind its pre-aggregators. Call it on the updates, once per round.

    After a call, `outcome` holds the weights, verdicts, excluded ids and log. `model`,
    `root_data` and `objective` serve such calls; a run brings its own.
    """

    def __init__(
        self,
        rule: Aggregator,
        pre: Sequence[PreAggregator] = (),
        f: int = 0,
        seed: int = 0,
        *,
        model: Model = None,
        root_data: Samples | None = None,
        objective: Objective | None = None,
    ) -> None:
        if not isinstance(rule, Aggregator):
            raise InputError(f"{type(rule).__name__} must subclass aggregators.Aggregator")
        if isinstance(f, bool) or not isinstance(f, int | np.integer) or f < 0:
            raise InputError(f"f must be a whole number, 0 or more, not {f!r}")
        for stage in pre:
            if not isinstance(stage, PreAggregator):
                raise InputError(f"{type(stage).__name__} must subclass aggregators.PreAggregator")
            if stage.merges_rows and rule.needs.follows_clients:
                raise InputError(
                    f"{type(rule).__name__} follows individual clients, "
                    f"but {type(stage).__name__} merges their rows"
                )
        self.rule, self.pre, self.f = rule, list(pre), int(f)
        self.needs = reduce(
            or_,
            (stage.needs for stage in self._stages),
            Needs(has_outer_stage=bool(pre), stacks=True),
        )
        self._standalone = model, root_data, objective
        self.outcome: Outcome | None = None
        # A run brings its own round count, history and random keys; these are for direct calls.
        self.rounds_played = 0
        self._history = History(keep=self.needs.histories)
        self._keys = Keys(seed)

    def __call__(
        self,
        matrix: Any,
        ids: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
        root_delta: Any = None,
        weights: Any = None,
        start: Any = None,
    ) -> Any:
        """`[n, d]` to `[d]`, or a list of tensors, `state_dict`s or lists of arrays to one such.

        Ids default to row numbers, and sizes to equal ones. With `start`, the global model, it
        takes trained models in place of updates, and returns the next global model.
        """
        form = form_of(matrix, self._standalone[0])
        rows, buffers = form.stack(matrix)
        updates = Updates.of(rows, ids, buffers, sizes=sizes)
        if (origin := form.vector(start, "start", rows)) is not None:
            updates, weights = replace(updates, deltas=rows - origin), origin
        self.outcome = self.step(updates, self._own_context(form, rows, root_delta, weights))
        self.rounds_played += 1
        delta = self.outcome.delta
        return form.restore(delta if origin is None else origin + delta, self.outcome.buffers)

    def of_one_group(self) -> "Defence":
        """What each group runs, if the rule divides the clients into groups; otherwise itself."""
        grouping = self.needs.grouping
        return self if grouping is None else Defence(grouping.rule, self.pre, self.f)

    def use_toy_model(self) -> None:
        self._standalone = "toy", None, None

    @torch.no_grad()
    def broadcast(self, weights: Tensor, context: Context | None = None) -> Tensor:
        """The weights that clients start from. Call it once, before the round's updates."""
        if context is not None and is_still(self.rule.broadcast, _UNCHANGED):
            return weights.clone()
        context = context or self._own_context(Form(), weights[None], None, weights)
        given = weights.clone()
        context = replace(context, weights=given, keys=context.keys.branch("broadcast"))
        sent = self.rule.broadcast(given, context)
        _require_like(weights, sent, f"{type(self.rule).__name__}.broadcast")
        return sent.detach().clone()  # It may be the rule's own state.

    def check(self, n: int, f: int) -> None:
        """Raise `TooFewRows` unless every stage accepts n rows with f attackers."""
        self.rule.require(n >= self.rule.least_rows, "at least one finite row", n, f)
        for stage in self.pre:
            stage.check(n, f)
            n, f = stage.restate(n, f)
        self.rule.check(n, f)

    @torch.no_grad()
    def step(self, updates: Updates, context: Context, watcher: Watcher | None = None) -> Outcome:
        """One round. It records the valid rows in `context.history`.

        With a `watcher`, the stages run inside it, and autograd follows the rows through them.
        """
        tracked, updates = updates, replace(updates, deltas=updates.deltas.detach())
        is_valid = updates.well_formed()
        dropped = sorted(updates.ids[~is_valid].tolist())
        by_id = np.argsort(updates.ids)
        valid = updates.take(by_id[is_valid[by_id]])
        f = max(0, context.f - len(dropped))
        try:
            self.check(len(valid), f)
        except TooFewRows as error:
            note = f", after {len(dropped)} non-finite rows were dropped" if dropped else ""
            raise TooFewRows(f"{error}{note}") from None
        if not isinstance(watcher, Tracing):
            context.history.record(valid.ids, valid.deltas)
        context = context.with_own_inputs()
        if self.needs.runs_model and context.model is None:
            context = with_model(
                context, None, None, None, self.needs.root_size, valid.deltas[0], True
            )
        if watcher is None:
            result, weights = self._aggregate(valid, replace(context, f=f))
            result = replace(result, delta=result.delta.detach())
        else:
            with torch.enable_grad():
                rows = replace(valid, deltas=tracked.deltas[by_id[is_valid[by_id]]])
                with watcher:
                    if isinstance(watcher, Tracing):  # It also follows the rows into later rounds.
                        watcher.follow(*self._stages)
                        context.history.record(rows.ids, rows.deltas)
                    result, weights = self._aggregate(rows, replace(context, f=f))

        ids = valid.ids.tolist()
        # Payloads count equally, among the rows that have weight.
        counts = None if weights is None else normalised(valid.multipliers * (weights > 0))
        outcome = Outcome(
            result.delta,
            f,
            dropped,
            dropped,
            buffers=self._combined(valid.buffers, weights),
            payload=self._combined(valid.payloads, counts),
            log=context.log,
        )
        if weights is not None:
            by_client = dict(zip(ids, weights.tolist(), strict=True)) | dict.fromkeys(dropped, 0.0)
            excluded = sorted(client for client, weight in by_client.items() if weight == 0)
            outcome = replace(outcome, weights=by_client, excluded=excluded)
        if result.verdicts is not None and not any(stage.merges_rows for stage in self.pre):
            verdicts = dict(zip(ids, map(Verdict, result.verdicts), strict=True))
            outcome = replace(
                outcome, verdicts=verdicts | dict.fromkeys(dropped, Verdict.NONFINITE)
            )
        return outcome

    def step_stack(self, stack: Neighbourhoods) -> Combined:
        """What `step` gives at each node, if `needs.stacks`. Pre-aggregators need deltas."""
        mixings: list[np.ndarray | None] = []
        for stage in self.pre:
            table, mixing = stage.transform_stack(stack)
            stack, mixings = replace(stack, table=table), [mixing, *mixings]
        rows, weights = self.rule.aggregate_stack(stack)
        for mixing in mixings:
            if weights is not None and mixing is not None:
                weights = (weights[:, None] @ mixing)[:, 0]
        return Combined(rows, weights)

    def understudy(self, form: Form, weights: Tensor, root_delta: Any = None) -> Understudy:
        """For an attack to rehearse the next call on, outside a run."""
        context = self._own_context(form, weights[None], root_delta, weights)
        layout = Layout.of_shapes({"weights": weights.shape})
        optimizer = ServerOptimizer(ServerSettings(1.0, None, 1, None, None), layout, weights)
        parts = Collection(), optimizer, lambda updates: updates, lambda n, draw: context
        rest = OpenRound(ModelState(weights, {}), RunLength(context.round), self._keys, *parts)
        return Understudy(Double(self), self._history, context.round, rest)

    def state_dict(self) -> dict[str, Any]:
        stages = [deepcopy(stage.state_dict()) for stage in self._stages]
        return {
            "stages": stages,
            "round": self.rounds_played,
            "history": self._history.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for stage, stage_state in zip(self._stages, state["stages"], strict=True):
            stage.load_state_dict(deepcopy(stage_state))
        self.rounds_played = state["round"]
        self._history.load_state_dict(state["history"])

    @property
    def _stages(self) -> list[Stage]:
        return [*self.pre, self.rule]

    def _own_context(self, form: Form, rows: Tensor, root_delta: Any, weights: Any) -> Context:
        context = Context(
            self.rounds_played + 1,
            self.f,
            self._history,
            self._keys,
            form.vector(weights, "weights", rows),
            form.layout,
            form.vector(root_delta, "root_delta", rows),
        )
        like = rows.new_zeros(()).expand(rows.shape[1])
        return with_model(
            context, *self._standalone, self.needs.root_size, like, self.needs.runs_model
        )

    def _aggregate(self, rows: Updates, context: Context) -> tuple[Aggregate, np.ndarray | None]:
        """The rule's answer, and its weights traced back to the original rows."""
        f, mixings = context.f, []
        if self.needs.prepares_rows:
            rows = replace(rows, deltas=self.rule.prepare_rows(rows, context))
        for position, stage in enumerate(self.pre):
            stage_context = replace(context, f=f, keys=context.keys.branch("pre", position))
            _, f = stage.restate(len(rows), f)
            rows, mixing = stage.transform(rows, stage_context)
            mixings += [] if mixing is None else [mixing]
        answer = self.rule.aggregate(rows, replace(context, f=f, keys=context.keys.branch("rule")))
        result = self._checked(answer, rows)
        if f >= len(rows):  # A rule may average the best n - f rows without requiring n > f.
            self.rule.require(bool(result.delta.isfinite().all()), "n > f", len(rows), f)
        if (weights := result.weights) is None:
            return result, None
        for mixing in reversed(mixings):
            weights = weights @ mixing
        return result, normalised(weights)

    def _checked(self, answer: Tensor | Aggregate, rows: Updates) -> Aggregate:
        result = answer if isinstance(answer, Aggregate) else Aggregate(answer)
        name, n = type(self.rule).__name__, len(rows)
        _require_like(rows.deltas.new_empty(rows.deltas.shape[1]), result.delta, name)
        if result.verdicts is not None and len(result.verdicts) != n:
            raise InputError(f"{name} must give one verdict for each of its {n} rows")
        weights = None
        if result.weights is not None:
            given = torch.as_tensor(result.weights, dtype=torch.float64)
            if given.shape != (n,) or (given < 0).any():
                raise InputError(f"{name} must give each of its {n} rows a weight of 0 or more")
            weights = normalised(given)
        # A copy, since a rule may return one of its input rows or its own state.
        return Aggregate(result.delta.clone(), weights, result.verdicts)

    def _combined(
        self, stacks: Mapping[str, Tensor], weights: np.ndarray | None
    ) -> dict[str, Tensor]:
        combined = {}
        for name, values in stacks.items():
            flat = values.reshape(len(values), -1)
            if not values.is_floating_point():
                middle = flat.sort(dim=0).values[(len(values) - 1) // 2]
            elif self.needs.averages_buffers and weights is not None and weights.any():
                middle = weighted_mean(flat, weights)
            else:
                middle = coordinate_median(flat)
            combined[name] = middle.reshape(values.shape[1:])
        return combined


def _require_like(wanted: Tensor, found: object, source: str) -> None:
    form = attrgetter("shape", "dtype", "device")
    if not isinstance(found, Tensor) or form(found) != form(wanted):
        raise InputError(f"{source} must return {_kind(wanted)}, not {_kind(found)}")


def _kind(value: object) -> str:
    if not isinstance(value, Tensor):
        return type(value).__name__
    return f"a tensor of shape {list(value.shape)} ({value.dtype}, on {value.device})"


def from_config(
    aggregator: Node, pre: Node, f: int = 0, seed: int = 0, **standalone: Any
) -> Defence:
    stages = [build(node, f"pre.{name}") for name, node in parameters_of(pre).items()]
    return Defence(build_rule(aggregator, "aggregator"), stages, f, seed, **standalone)


def create(
    name: str,
    /,
    *,
    pre: str | Sequence[str] | Mapping[str, Node] | None = None,
    f: int | None = None,
    seed: int = 0,
    model: Model = None,
    root_data: Samples | None = None,
    objective: Objective | None = None,
    **parameters: Any,
) -> Defence:
    """The defence that `aggregator=name` gives, with names and parameters as in conf/.

    `pre` is a name, a list of names, or a dictionary from names to their parameters. For a
    rule that runs the model, `model` is an `nn.Module` or "toy", and `root_data` (inputs, labels).
    """
    names = [pre] if isinstance(pre, str) else list(pre or ())
    if len(set(names)) < len(names):
        raise InputError(f"pre can hold each pre-aggregator once, not {names}")
    stages = {
        stage: {**option_node("pre", stage), **(pre[stage] if isinstance(pre, Mapping) else {})}
        for stage in names
        if stage != "none"
    }
    node = {**option_node("aggregator", name), **parameters}
    standalone = {"model": model, "root_data": root_data, "objective": objective}
    defence = from_config(node, stages, 0 if f is None else f, seed, **standalone)
    if f is None and any("f" in names_of(fn.__code__) for fn in Reach(defence._stages).functions):
        logger.warning("%s was given no f, and so expects no attacker: pass f=", name)
    return defence
