"""The server's end of the protocol."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from byzlab.core.layout import ModelState
from byzlab.data.federated import HeldOut
from byzlab.errors import InputError
from byzlab.evaluation.clients import Scores
from byzlab.protocol import messages
from byzlab.protocol.handlers import Handlers
from byzlab.protocol.messages import ClientInfo, Message
from byzlab.protocol.transport import Link, Transport

Posted = Mapping[Link, Message]


class Pool(Handlers):
    """Admits hosts, sends each its part of a message, and takes one checked reply from it."""

    def __init__(self, num_clients: int, transport: Transport, headline: str = "accuracy") -> None:
        super().__init__()
        self.ids = list(range(num_clients))
        self.transport, self._headline = transport, headline
        self.listeners: list[Callable[[Message], None]] = []  # told of all that is sent
        self._links: dict[Link, list[int]] = {}
        self._link_of: dict[int, Link] = {}
        self._infos: dict[int, ClientInfo] = {}
        self.handlers |= {messages.Join: self._on_join, messages.Info: self._on_info}
        for kind in (messages.Trained, messages.Report, messages.Metrics, messages.Sums):
            self.handlers[kind] = lambda reply: reply

    def send(self, message: Message) -> list[Any]:
        """Deliver a message to its clients, and return what the handlers made of the replies."""
        return self.gather(self.post(message))

    def post(self, message: Message) -> Posted:
        """The first half of `send`: the hosts do the work, and hold their replies."""
        self._admit()
        for listen in self.listeners:
            listen(message)
        self.round = max(self.round, message.round or 0)
        if len(self._links) == 1 and len(self._link_of) == len(self.ids):
            requests = dict.fromkeys(self._links, message) if message.clients else {}
        else:
            hosted = defaultdict(list)
            for client in filter(self._link_of.__contains__, message.clients):
                hosted[self._link_of[client]].append(client)
            requests = {link: message.only(ids) for link, ids in hosted.items()}
        for link, request in requests.items():
            link.send(request)
        return requests

    def gather(self, posted: Posted) -> list[Any]:
        results = []
        for link, request in posted.items():
            if (reply := link.receive()) is None:
                continue
            if (fault := _fault(request, reply, self.round)) is not None:
                link.close(fault)
            elif (result := self.handle(reply)) is not None:
                results.append(result)
        return results

    def enter_round(self, round_number: int) -> None:
        """A server that has been set back sets its hosts back, or they would find it stale."""
        if round_number < self.round:
            self.round = 0
            self._exchange({link: messages.Assign(clients=c) for link, c in self._links.items()})

    def test(self, ids: Sequence[int], state: ModelState | None, split: HeldOut = "test") -> Scores:
        """Each client's scores on its own held-out samples; NaN for one that gives none."""
        asked: dict[str, Any] = {"model": state, "split": split, "headline": self._headline}
        replies = self.send(messages.Evaluate(clients=distinct(ids), **asked))
        columns = {name: column(replies, name, ids).tolist() for name in (self._headline, "loss")}
        return {c: {name: columns[name][at] for name in columns} for at, c in enumerate(ids)}

    def describe(self, ids: Sequence[int]) -> list[ClientInfo]:
        """What the clients say now or, for those that are away, said last."""
        self.send(messages.Describe(clients=distinct(ids)))
        return [self._infos[client] for client in ids]

    def finish(self, model: ModelState) -> None:
        self._exchange(
            {link: messages.Finish(clients=ids, model=model) for link, ids in self._links.items()}
        )

    def close(self) -> None:
        self.transport.close()

    def state_dict(self) -> dict[str, Any]:
        return {"transport": self.transport.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.transport.load_state_dict(state["transport"])

    def _exchange(self, requests: Posted) -> None:
        for link, request in requests.items():
            link.send(request)
        self.gather(requests)

    def _admit(self) -> None:
        """Let hosts in. Wait until every client has been seen once, and somebody is here."""
        has_changed = False
        while True:
            self._forget_closed()
            must_wait = len(self._infos) < len(self.ids) or not self._links
            newcomers = self.transport.newcomers(len(self.ids) - len(self._link_of), must_wait)
            if not newcomers and not must_wait:
                break
            for link in newcomers:
                self._forget_closed()
                has_changed |= self._welcome(link)
        if has_changed:
            self._introduce_peers()

    def _forget_closed(self) -> None:
        for link in [link for link in self._links if not link.is_open]:
            for client in self._links.pop(link):
                del self._link_of[client]

    def _welcome(self, link: Link) -> bool:
        answer = self.handle(link.join)
        if not isinstance(answer, messages.Assign):
            link.send(answer or messages.Refuse(reason="the server doesn't admit this worker"))
            link.close()
            return False
        self._links[link] = answer.clients
        self._link_of |= dict.fromkeys(answer.clients, link)
        self._exchange({link: answer})
        if link.is_open and not self._infos.keys() >= set(answer.clients):
            link.close("gave no join information")
        return True

    def _introduce_peers(self) -> None:
        peers: dict[Link, list[messages.Peer]] = {link: [] for link in self._links}
        for pair in combinations(self._links, 2):
            password = secrets.token_hex(16)
            for link, other in (pair, pair[::-1]):
                if other.join.address is not None:
                    peer = messages.Peer(self._links[other], other.join.address, password)
                    peers[link].append(peer)
        self._exchange(
            {link: messages.Peers(clients=self._links[link], peers=peers[link]) for link in peers}
        )

    def _on_join(self, join: messages.Join) -> messages.Assign | messages.Refuse:
        free = [client for client in self.ids if client not in self._link_of]
        wanted = sorted(set(join.clients)) or free[: join.count]
        if wanted and not 0 <= wanted[0] <= wanted[-1] < len(self.ids):
            return messages.Refuse(reason=f"client ids run from 0 to {len(self.ids) - 1}")
        if not join.clients and len(free) < join.count:
            return messages.Refuse(reason=f"only {len(free)} clients are free", may_pass=True)
        if taken := [client for client in wanted if client in self._link_of]:
            return messages.Refuse(reason=f"client {taken[0]} has another worker", may_pass=True)
        return messages.Assign(clients=wanted)

    def _on_info(self, message: messages.Info) -> None:
        self._infos.update(zip(message.clients, message.infos, strict=True))


def column(reports: Sequence[messages.Report], name: str, ids: Sequence[int]) -> np.ndarray:
    """One of the reports' values for each of these clients; NaN for one that gave none."""
    values: dict[int, float] = {}
    for report in reports:
        values.update(zip(report.clients, report.values[name].tolist(), strict=True))
    return np.array([values.get(client, np.nan) for client in ids], float)


def counts(reported: np.ndarray) -> np.ndarray:
    return np.nan_to_num(reported).clip(0, 2**53).astype(np.int64)


def distinct(ids: Sequence[int]) -> list[int]:
    return list(dict.fromkeys(map(int, ids)))


def _fault(request: Message, reply: Any, round_number: int) -> str | None:
    if not isinstance(reply, Message):
        raise InputError(f"a host's handler must return a Message or None, not {type(reply)}")
    if reply.clients is not request.clients:
        if len(set(reply.clients)) < len(reply.clients):
            return "answered twice for one client"
        if not set(reply.clients) <= set(request.clients):
            return "answered for a client that it was not asked about"
    if (reply.round or 0) > round_number or not request.is_answered_by(reply):
        return f"answered a {type(request).__name__} with a {type(reply).__name__} that doesn't fit"
    return None
