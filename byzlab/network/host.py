"""The clients' end of the protocol."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from byzlab.core.edits import is_still
from byzlab.core.layout import ModelState
from byzlab.core.updates import Updates
from byzlab.population import Population
from byzlab.protocol import messages, shares
from byzlab.protocol.handlers import Handlers, Rehearsals
from byzlab.protocol.resources import Resources
from byzlab.protocol.validation import AskClassLosses

logger = logging.getLogger(__name__)


class Host(Handlers):
    """Answers for some clients: all of them in process, or a worker's over the network.

    What a handler returns is the reply. A subclass registers its own in `set_up`.
    """

    def __init__(self, population: Population, resources: Resources) -> None:
        super().__init__()
        self.population = population
        self.ids: list[int] = []
        self.peers: list[messages.Peer] = []
        self.final_model: ModelState | None = None
        # A transport with several hosts replaces this, to reach the others.
        self.post: Callable[[Iterator[messages.Share]], None] = self._post_here
        self._data, self._resources = population.workload.data, resources
        self._inbox = shares.Inbox()
        self.handlers |= {
            messages.Assign: self._on_assign,
            messages.Describe: self._on_describe,
            messages.Peers: self._on_peers,
            messages.AskSizes: self._on_ask_sizes,
            messages.AskLosses: self._on_ask_losses,
            AskClassLosses: self._on_ask_class_losses,
            messages.Train: self._on_train,
            messages.TrainAndShare: self._on_train,
            messages.Share: self._inbox.receive,
            messages.AskSums: self._on_ask_sums,
            messages.AskSuccess: self._on_ask_success,
            messages.Evaluate: self._on_evaluate,
            messages.Converged: self._on_converged,
            messages.Finish: self._on_finish,
        }
        self.set_up()

    def set_up(self) -> None:
        """Called once, with the built-in handlers in place."""

    def handle(self, message: messages.Message) -> Any:
        if isinstance(message, messages.Share):  # It comes on a thread of its own, at any time.
            return super().handle(message)
        handler = self.handler_for(message)
        draws_nothing = is_still(handler, _DESCRIBE)
        with nullcontext() if draws_nothing else self._keyed(message):
            return handler(message)

    def release(
        self, request: messages.Message, reply: Any, understudy: Rehearsals | None = None
    ) -> Any:
        """Attackers replace their rows. Under secret sharing, the rows then leave as shares."""
        if not (isinstance(request, messages.Train) and isinstance(reply, messages.Trained)):
            return reply
        with self._keyed(request) if self.population.has_attackers else nullcontext():
            updates = self.population.attack(request, reply.updates, understudy)
        if not isinstance(request, messages.TrainAndShare):
            return replace(reply, updates=updates)
        self.post(self._shares_of(updates, request))
        return request.report(losses=updates.losses, samples=updates.samples + updates.unreported)

    def state_dict(self) -> dict[str, Any]:
        return {"host": super().state_dict(), "population": self.population.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state["host"])
        self.population.load_state_dict(state["population"])

    def _keyed(self, message: messages.Message) -> AbstractContextManager[None]:
        workload, number = self.population.workload, message.round or self.round
        return workload.keys.global_generators(workload.device, type(message).__name__, number)

    def _on_assign(self, message: messages.Assign) -> messages.Info:
        self.ids, self.round = message.clients, 0
        return self._on_describe(message)

    def _on_describe(self, message: messages.Describe) -> messages.Info:
        data, resources = self._data, self._resources
        infos = [
            messages.ClientInfo(
                client,
                data.group(client),
                len(data.shards[client]),
                len(data.test_shards[client]),
                len(data.validation_shards[client]),
                resources.seconds_per_sample.item(client),
                resources.bandwidth.item(client),
            )
            for client in message.clients
        ]
        return messages.Info(clients=message.clients, infos=infos)

    def _on_peers(self, message: messages.Peers) -> None:
        self.peers = message.peers

    def _on_ask_sizes(self, message: messages.AskSizes) -> messages.Report:
        sizes = self.population.report_sizes(message.round, message.clients)
        return message.report(sizes=sizes)

    def _on_ask_losses(self, message: messages.AskLosses) -> messages.Report:
        losses, samples = self.population.report_losses(
            message.round, message.clients, message.model, message.batch_size
        )
        return message.report(losses=losses, samples=samples)

    def _on_ask_class_losses(self, message: AskClassLosses) -> messages.Report:
        losses, samples = self.population.report_class_losses(
            message.round, message.clients, message.model, message.per_class, message.author
        )
        return message.report(samples=samples, **dict(zip(message.names, losses.T, strict=True)))

    def _on_train(self, message: messages.Train) -> messages.Trained:
        self.population.observe(message.round, message.latest)
        updates = self.population.train(message.round, message.model, message.instructions)
        return messages.Trained(clients=message.clients, round=message.round, updates=updates)

    def _shares_of(
        self, updates: Updates, message: messages.TrainAndShare
    ) -> Iterator[messages.Share]:
        group_of = {client: group for group in message.groups for client in group}
        own_groups, bits = {c: group_of[c] for c in message.clients}, message.fraction_bits
        self._inbox.expect(message.exchange, own_groups, shares.length_of(updates))
        for row, (client, group) in enumerate(own_groups.items()):
            secret = shares.secret_of(updates, row, message.discounts[client], group, bits)
            if secret is None:
                limit = shares.largest_value(bits)
                logger.warning("client %d shares nothing: its update exceeds %g", client, limit)
                continue
            for member, values in zip(group, shares.split(secret, len(group)), strict=True):
                yield messages.Share(
                    clients=[member], exchange=message.exchange, sender=client, values=values
                )

    def _post_here(self, outgoing: Iterator[messages.Share]) -> None:
        for share in outgoing:
            self.handle(share)

    def _on_ask_sums(self, message: messages.AskSums) -> messages.Sums:
        sums = self._inbox.complete_sums(message.exchange, message.clients)
        return messages.Sums(clients=list(sums), round=message.round, sums=list(sums.values()))

    def _on_ask_success(self, message: messages.AskSuccess) -> messages.Report:
        return message.report(
            success=self.population.attack_success(message.clients, message.model)
        )

    def _on_evaluate(self, message: messages.Evaluate) -> messages.Metrics:
        scores = self.population.test(message.clients, message.model, message.split)
        return messages.Metrics(clients=message.clients, round=message.round, values=scores)

    def _on_converged(self, message: messages.Converged) -> None:
        self.state.setdefault("converged", set()).update(message.clients)

    def _on_finish(self, message: messages.Finish) -> None:
        self.final_model = message.model


_DESCRIBE = Host._on_describe
