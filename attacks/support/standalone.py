"""An attack that is called on updates, outside a run."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from typing import Any, NoReturn, Protocol

import numpy as np
import torch
from torch import Tensor

from byzlab.config.options import option_node
from byzlab.core.forms import Form, form_of
from byzlab.core.layout import Layout, ModelState
from byzlab.core.randomness import Keys
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.understudy import Understudy

from ..base import Attack, Scene, Sees, View
from .adopted import build_attack


class Rehearsable(Protocol):
    def understudy(self, form: Form, weights: Tensor, root_delta: Any = None) -> Understudy: ...


class Attacker:
    """Call it on the honest updates, once per round. After a call, `log` holds what it noted.

    An attack that knows the defence rehearses on copies of `defence`, as that stands at each call.
    """

    def __init__(
        self, attack: Attack, seed: int = 0, defence: Rehearsable | None = None, name: str = ""
    ) -> None:
        self.attack, self._name = attack, name or type(attack).__name__
        self._keys, self._defence = Keys(seed), defence
        if attack.changes_training:
            _refuse(self._name, "changes the clients' training")
        if attack.needs_graph:
            _refuse(self._name, "crafts for the nodes of a graph")
        if attack.sees == Sees.DEFENCE and defence is None:
            raise InputError(f"{self._name} adapts to the defence: create it with defence=")
        self.log: dict[str, Any] = {}
        self.rounds_played = 0
        self._is_prepared = False

    def __call__(
        self,
        honest: Any,
        count: int,
        own: Any = None,
        weights: Any = None,
        root_delta: Any = None,
        start: Any = None,
    ) -> Any:
        """`[n, d]` to the attackers' `[count, d]`, or a list of updates to a list of `count`.

        `own` is what the attackers trained; by default, each has the honest mean. `weights` is the
        global model, and `root_delta` is for the defence. With `start`, the global model, it takes
        and returns trained models in place of updates.
        """
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 0:
            raise InputError(f"count must be a whole number, 0 or more, not {count!r}")
        form = form_of(honest)
        rows, buffers = form.stack(honest, "honest")
        n = len(Updates.of(rows))
        if not n:
            raise InputError("there are no honest updates")
        own_rows, own_buffers = self._own(form, rows, buffers, own, count)
        buffers = {name: torch.cat([values, own_buffers[name]]) for name, values in buffers.items()}
        updates = Updates.of(torch.cat([rows, own_rows]), None, buffers)
        if (origin := form.vector(start, "start", rows)) is not None:
            updates.deltas.sub_(origin)
            weights = origin
        self.rounds_played += 1
        if count:
            self._craft(form, updates, n, form.vector(weights, "weights", rows), root_delta)
        forged = {name: values[n:] for name, values in buffers.items()}
        sent = updates.deltas[n:]
        return form.restore_each(sent.clone() if origin is None else origin + sent, forged)

    def state_dict(self) -> dict[str, Any]:
        return {"attack": deepcopy(self.attack.state_dict()), "round": self.rounds_played}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.attack.load_state_dict(deepcopy(state["attack"]))
        self.rounds_played = state["round"]

    def _own(
        self, form: Form, rows: Tensor, buffers: Mapping[str, Tensor], own: Any, count: int
    ) -> tuple[Tensor, dict[str, Tensor]]:
        if own is not None:
            own_rows, own_buffers = form.stack(own, "own")
            if own_rows.shape != (count, rows.shape[1]):
                wanted = [count, rows.shape[1]]
                raise InputError(f"own must have the shape {wanted}, not {list(own_rows.shape)}")
            return own_rows.to(rows), own_buffers
        if self.attack.trains and self.attack.sees == Sees.COLLUDERS:
            raise InputError(f"{self._name} works from the attackers' own updates: pass own=")
        middles = {
            name: values.sort(dim=0).values[len(rows) // 2] for name, values in buffers.items()
        }
        typical = {name: middle.expand(count, *middle.shape) for name, middle in middles.items()}
        return rows.mean(dim=0).expand(count, -1), typical

    def _craft(
        self, form: Form, updates: Updates, n: int, weights: Tensor | None, root_delta: Any
    ) -> None:
        attack, ours, rows = self.attack, np.arange(n, len(updates)), updates.deltas
        layout = form.layout or Layout.of_shapes({"weights": torch.Size([1, rows.shape[1]])})
        absent: Any = _Absent(self._name)
        lent = absent, absent, self._keys
        attack.scene = Scene(absent, layout, len(updates), ours.tolist(), *lent, instruction=absent)
        if not self._is_prepared:
            try:
                attack.prepare(attack.scene)
            except InputError:
                raise
            except ValueError as error:
                raise InputError(f"{self._name}: {error}") from error
            self._is_prepared = True
        if weights is not None:
            attack.observe_model(self.rounds_played, weights.clone())
        elif type(attack).observe_model is not Attack.observe_model:
            raise InputError(f"{self._name} follows the global model: pass weights=")
        whole = View(self.rounds_played, self._keys, attack, updates, ours, np.arange(n))
        if weights is not None:
            whole = replace(whole, _model=ModelState(weights, {}))
        if self._defence is not None:
            start = torch.zeros_like(rows[0]) if weights is None else weights
            rehearse = cache(partial(self._defence.understudy, form, start, root_delta))
            whole = replace(whole, _understudy=rehearse)
        self.log, crafted = whole.log, []
        for part in ours[:, None] if attack.sees == Sees.OWN_DATA else [ours]:
            view = replace(whole, _rows=part)
            with self._keys.global_generators(rows.device, "global", view.ids[0], view.round):
                if (answer := attack.craft(view)) is not None:
                    crafted.append((view._index, view._checked(answer)))
        for index, answer in crafted:
            rows[index] = answer


class _Absent:
    """Stands for the samples and the model, which only a run has."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        _refuse(self._name, "needs the model or the attackers' samples")


def _refuse(name: str, reason: str) -> NoReturn:
    raise InputError(f"{name} {reason}, so it works only in a run: use byzlab.run or byzlab.build")


def create(
    name: str, /, *, seed: int = 0, defence: Rehearsable | None = None, **parameters: Any
) -> Attacker:
    """The attack that `attack=name` gives, with names and parameters as in conf/."""
    node = option_node("attack", name)
    if "defaults" in node:  # the presets of `composed`
        _refuse(name, "changes the clients' training")
    if "_target_" not in node:
        raise InputError(f"attack={name} sends nothing")
    # A parameter that follows a run's setting keeps its class's default.
    node = {key: value for key, value in node.items() if "${" not in str(value)} | parameters
    if {node.pop("size_factor", 1), node.pop("loss_factor", 1)} != {1}:
        _refuse(name, "lies about sizes or losses")
    return Attacker(build_attack(node, "attack"), seed, defence, name)
