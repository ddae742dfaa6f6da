"""How the replies that count become the defence's rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context, Outcome
from byzlab.protocol.messages import Train
from byzlab.protocol.probe import Probe
from byzlab.protocol.schedules import Reply

Check = Callable[[int, int], None]
Step = Callable[[Updates, Context], Outcome]


class Collection:
    """As it stands, the plain one: the server receives each client's update."""

    hides_updates = False  # the defence gets only means of groups

    def __init__(self) -> None:
        self._replies: dict[int, Reply] = {}  # this round's
        self._asked: list[int] = []  # in the latest request
        self._notes: dict[str, Any] = {}

    def check(self, check_defence: Check, n: int, f: int) -> None:
        """Raise an `InputError` if the defence can't work on n replies with f attackers."""
        check_defence(n, f)

    def request(self, replies: Sequence[Reply], probe: Probe) -> Train:
        """The message that has these replies carried out, each from the model that it was sent."""
        self._replies |= {reply.client: reply for reply in replies}
        tasks = {reply.client: reply.task for reply in sorted(replies, key=lambda r: r.client)}
        self._asked = list(tasks)
        starts = {client: task.start for client, task in tasks.items()}
        is_current = all(start is probe.state for start in starts.values())
        return Train(
            clients=list(tasks),
            round=probe.round,
            model=probe.state if is_current else starts,
            instructions={client: task.instruction for client, task in tasks.items()},
            current=None if is_current else probe.state,
            payload_shapes=probe.plan.payload_shapes,
        )

    def receive(self, request: Train, answers: Sequence[Any], probe: Probe) -> Updates:
        """The rows in order of id, with the server's own columns filled in. It notes the absent."""
        updates = self._rows(request, answers, probe)
        if missing := set(self._asked).difference(updates.ids.tolist()):
            self._notes.setdefault("missing", []).extend(sorted(missing))
        return self._stamped(updates, request.round)

    def preview(self, updates: Updates, round_number: int) -> Updates:
        """What `receive` would make of these updates, which it may write to."""
        return self._stamped(self._discounted(updates), round_number)

    def judge(self, step: Step, updates: Updates, context: Context) -> Outcome:
        """The defence's answer, by client id."""
        return step(updates, context)

    def close_round(self) -> dict[str, Any]:
        """The round's fields for the log."""
        notes, self._notes, self._replies = self._notes, {}, {}
        return notes

    def _rows(self, request: Train, answers: Sequence[Any], probe: Probe) -> Updates:
        if not answers:
            return Updates.blank([], probe.state, None, request.payload_shapes)
        updates = Updates.join([answer.updates for answer in answers])
        updates = updates.take(np.argsort(updates.ids))
        is_first = np.array([c not in probe.reported_losses for c in updates.ids.tolist()], bool)
        for first in set(is_first.tolist()):
            written = probe.plan.reply_bytes(probe.round, first)
            probe.meter.charge(updates.ids[is_first == first], written=written)
        return self._discounted(updates)

    def _discounted(self, updates: Updates) -> Updates:
        for row, client in enumerate(updates.ids.tolist()):
            if client in self._replies and (discount := self._replies[client].discount) != 1:
                updates.deltas[row] *= discount
        return updates

    def _stamped(self, updates: Updates, round_number: int) -> Updates:
        """A rehearsal may be of clients that were never asked."""
        replies = list(map(self._replies.get, updates.ids.tolist()))
        return replace(
            updates,
            multipliers=np.array([r.draws if r else 1 for r in replies], float),
            staleness=np.array([round_number - r.task.round if r else 0 for r in replies], int),
        )
