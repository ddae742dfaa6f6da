"""How the replies that count become the defence's rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from byzlab.core.judgement import Context, Outcome
from byzlab.core.pool import DefenceLike, Models, blank_updates
from byzlab.core.updates import Updates
from byzlab.serving.probing import RoundProbe
from byzlab.serving.schedules import Order

Step = Callable[[Updates, Context], Outcome]


class Collection:
    """As it stands, the plain one: the server receives each client's update."""

    def __init__(self) -> None:
        self._orders: dict[int, Order] = {}  # this round's
        self._notes: dict[str, Any] = {}

    def check(self, defence: DefenceLike, n: int, f: int) -> None:
        """Raise an `InputError` if the defence can't work on n replies with f attackers."""
        defence.check(n, f)

    def collect(self, arrivals: Sequence[Order], probe: RoundProbe) -> Updates:
        """The discounted updates of those that answer, in order of id."""
        orders = {order.client: order for order in sorted(arrivals, key=lambda o: o.client)}
        self._orders |= orders
        updates = self._fetch(orders, probe) if orders else blank_updates([], probe.state)
        ids = updates.ids.tolist()
        if len(ids) < len(orders):
            self._notes.setdefault("missing", []).extend(sorted(orders.keys() - set(ids)))
        return replace(
            updates,
            multipliers=np.array([orders[client].draws for client in ids], float),
            staleness=np.array([probe.round - orders[client].round for client in ids], int),
        )

    def preview(self, updates: Updates) -> Updates:
        """What these updates would be once collected, for an attack that rehearses."""
        discounts = self._discounts(updates)
        if all(discount == 1 for discount in discounts):
            return updates
        return replace(
            updates, deltas=updates.deltas * updates.deltas.new_tensor(discounts)[:, None]
        )

    def judge(self, step: Step, updates: Updates, context: Context) -> Outcome:
        """The defence's answer, by client id."""
        return step(updates, context)

    def close_round(self) -> dict[str, Any]:
        """The round's fields for the log."""
        notes, self._notes, self._orders = self._notes, {}, {}
        return notes

    def _fetch(self, orders: dict[int, Order], probe: RoundProbe) -> Updates:
        instructions = {client: order.instruction for client, order in orders.items()}
        updates = probe.pool.train(probe.round, starts_of(orders), instructions)
        probe.meter.charge(updates.ids, written=probe.plan.model_bytes)
        for row, discount in enumerate(self._discounts(updates)):
            if discount != 1:
                updates.deltas[row] *= discount
        return updates

    def _discounts(self, updates: Updates) -> list[float]:
        orders = self._orders
        return [orders[c].discount if c in orders else 1 for c in updates.ids.tolist()]


def starts_of(orders: dict[int, Order]) -> Models:
    starts = {client: order.start for client, order in orders.items()}
    first = next(iter(starts.values()))
    return first if all(start is first for start in starts.values()) else starts
