"""`collection=secret_shared`: the server learns each group's weighted mean, and no update."""

import math
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.history import History
from byzlab.core.updates import Updates
from byzlab.errors import InputError, TooFewRows
from byzlab.protocol import messages, shares
from byzlab.protocol.collection import Check, Collection, Step
from byzlab.protocol.judgement import Context, Outcome
from byzlab.protocol.pool import column, counts
from byzlab.protocol.probe import Probe
from byzlab.protocol.schedules import Reply

Group = dict[int, float]  # each member's weight; they sum to 1


class SecretShared(Collection):
    """Each client splits its weighted update among its group, and sends on the sum it receives.

    `by_size` says how members are weighted, which is as the rule would weight them.
    """

    hides_updates = True

    def __init__(
        self,
        by_size: bool,
        groups: PositiveCount = 1,
        fraction_bits: Annotated[int, Field(ge=8, le=52)] = 32,
    ) -> None:
        super().__init__()
        self._by_size, self._count, self._bits = by_size, groups, fraction_bits
        self._groups: list[Group] = []  # this round's
        self._sizes: dict[int, float] = {}  # as they were reported before the groups were drawn

    def check(self, check_defence: Check, n: int, f: int) -> None:
        if n < 2 * self._count:
            raise InputError(
                f"collection.groups = {self._count} needs {2 * self._count} replies a round, "
                f"not {n}: a client alone in its group would hide nothing"
            )
        try:
            check_defence(self._count, min(f, self._count))
        except TooFewRows as error:
            raise TooFewRows(f"{error}: its rows are the collection.groups group means") from None

    def judge(self, step: Step, updates: Updates, context: Context) -> Outcome:
        row_of = {client: row for row, client in enumerate(updates.ids.tolist())}
        groups = [group for group in self._groups if group.keys() <= row_of.keys()]
        if not groups:
            raise TooFewRows("no group of two or more clients shared all its updates")
        members = [[row_of[client] for client in group] for group in groups]

        def means(values: Tensor) -> Tensor:
            pairs = zip(members, groups, strict=True)
            return torch.stack([_mean(values[rows], group) for rows, group in pairs])

        draws = np.array([updates.multipliers[rows].sum() for rows in members])
        sizes = np.array([updates.multipliers[rows] @ updates.sizes[rows] for rows in members])
        merged = Updates.of(
            means(updates.deltas),
            buffers={name: means(values) for name, values in updates.buffers.items()},
            payloads={name: means(values) for name, values in updates.payloads.items()},
            multipliers=draws,
            sizes=sizes / draws,
        )
        # Each attacker can spoil a group of its own. Group numbers have no history.
        f = min(context.f, len(groups))
        return _by_client(step(merged, replace(context, f=f, history=History(keep=()))), groups)

    def close_round(self) -> dict[str, Any]:
        groups, self._groups, self._sizes = self._groups, [], {}
        return {"groups": [list(group) for group in groups], **super().close_round()}

    def request(self, replies: Sequence[Reply], probe: Probe) -> messages.TrainAndShare:
        plain = super().request(replies, probe)
        sizes = dict(zip(plain.clients, probe.sizes(plain.clients).tolist(), strict=True))
        groups = list(self._draw_groups(sizes, probe))
        self._groups += groups
        self._sizes |= sizes
        ids = sorted(client for group in groups for client in group)
        return messages.TrainAndShare(
            **vars(plain.only(ids)),
            exchange=secrets.token_hex(8),
            groups=groups,
            discounts={client: self._replies[client].discount for client in ids},
            fraction_bits=self._bits,
        )

    def _rows(self, request: messages.Train, answers: Sequence[Any], probe: Probe) -> Updates:
        assert isinstance(request, messages.TrainAndShare)
        ids, exchange, groups, sizes = (
            request.clients,
            request.exchange,
            request.groups,
            self._sizes,
        )
        length = sum(tensor.numel() for tensor in probe.state.tensors())
        length += sum(map(math.prod, request.payload_shapes.values()))
        ask = messages.AskSums(clients=ids, round=probe.round, exchange=exchange, length=length)
        sums: dict[int, np.ndarray] = {}
        for reply in probe.pool.send(ask):
            sums |= dict(zip(reply.clients, reply.sums, strict=True))
        for group in groups:  # A share to and from each other member, and one sum.
            probe.meter.charge(group, 8 * length * (len(group) - 1), 8 * length * len(group))

        whole = [group for group in groups if group.keys() <= sums.keys()]
        ids = sorted(client for group in whole for client in group)
        updates = Updates.blank(
            ids, probe.state, np.array([sizes[client] for client in ids]), request.payload_shapes
        )
        updates.losses[:] = column(answers, "losses", ids)
        updates.samples[:] = counts(column(answers, "samples", ids))
        for group in whole:
            mean = shares.decode(reduce(np.add, (sums[client] for client in group)), self._bits)
            _write(updates, np.searchsorted(ids, list(group)).tolist(), torch.from_numpy(mean))
        return updates

    def preview(self, updates: Updates, round_number: int) -> Updates:
        """The masks cancel, so a group's sum is that of its members' secrets."""
        row_of = {client: row for row, client in enumerate(updates.ids.tolist())}
        whole: list[int] = []
        for group in (group for group in self._groups if group.keys() <= row_of.keys()):
            rows = [row_of[client] for client in group]
            parts = [
                shares.secret_of(updates, row, self._replies[client].discount, group, self._bits)
                for client, row in zip(group, rows, strict=True)
            ]
            if all(part is not None for part in parts):
                whole += rows
                mean = shares.decode(reduce(np.add, parts), self._bits)  # type: ignore[arg-type]
                with torch.no_grad():  # Autograd still follows the rows, through `judge`.
                    _write(updates, rows, torch.from_numpy(mean))
        kept = updates.take(np.sort(np.array(whole, int)))
        sizes = np.array([self._sizes[client] for client in kept.ids.tolist()], float)
        return self._stamped(replace(kept, sizes=sizes), round_number)

    def _draw_groups(self, sizes: dict[int, float], probe: Probe) -> Iterator[Group]:
        """Random groups of two or more, among the clients that have weight."""
        weights = {c: self._replies[c].draws * (sizes[c] if self._by_size else 1) for c in sizes}
        able = [client for client in sizes if sizes[client] >= 0 and weights[client] > 0]
        if count := min(self._count, len(able) // 2):
            shuffled = probe.plan.keys.rng("share groups", probe.round).permutation(able)
            for part in np.array_split(shuffled, count):
                ids = sorted(part.tolist())
                scaled = np.array([weights[client] for client in ids], float)
                scaled /= scaled.max()  # Huge reported sizes must not overflow their sum.
                yield dict(zip(ids, (scaled / scaled.sum()).tolist(), strict=True))


def _write(updates: Updates, rows: list[int], vector: Tensor) -> None:
    """Set these rows' deltas, buffers and payloads to one vector of them all."""
    named = (updates.buffers, updates.payloads)
    stacks = [updates.deltas, *(part[name] for part in named for name in sorted(part))]
    for stack, part in zip(stacks, vector.split([s[0].numel() for s in stacks]), strict=True):
        stack[rows] = _like(part.view(stack.shape[1:]), stack)


def _mean(values: Tensor, group: Group) -> Tensor:
    wide = values.double()
    return _like(torch.tensordot(wide.new_tensor(list(group.values())), wide, dims=1), values)


def _like(values: Tensor, like: Tensor) -> Tensor:
    return (values if like.is_floating_point() else values.round()).to(like)


def _by_client(outcome: Outcome, groups: list[Group]) -> Outcome:
    """A group's fate is that of each member, who has its part of the group's weight."""

    def members(numbers: list[int]) -> list[int]:
        return sorted(client for number in numbers for client in groups[number])

    weights = outcome.weights and {
        client: part * weight
        for number, weight in outcome.weights.items()
        for client, part in groups[number].items()
    }
    return replace(
        outcome,
        dropped=members(outcome.dropped),
        excluded=members(outcome.excluded),
        weights=weights,
        verdicts=None,  # A verdict on a group says nothing of any one member.
    )
