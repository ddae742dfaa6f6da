"""The handler table that both ends of the protocol have."""

import logging
from collections.abc import Callable
from typing import Any

from byzlab.core.state import Stateful
from byzlab.errors import InputError
from byzlab.protocol.messages import Message

logger = logging.getLogger(__name__)

Handler = Callable[[Any], Any]
Rehearsals = Callable[[], Any]  # gives the round's `Understudy`


class Handlers(Stateful):
    def __init__(self) -> None:
        self.round = 0  # the latest that a message has named
        self.handlers: dict[type[Message], Handler] = {}

    def register_handlers(self, kind: type[Message], handler: Handler) -> Handler | None:
        """Handle messages of this class with `handler`. Returns the handler that it replaces."""
        if not (isinstance(kind, type) and issubclass(kind, Message)):
            raise InputError(f"handlers are registered for a subclass of Message, not {kind!r}")
        replaced = self.handlers.get(kind)
        self.handlers[kind] = handler
        return replaced

    def handle(self, message: Message) -> Any:
        """What the message's handler returns. A stale or unknown one is logged, and gives None."""
        return self.handler_for(message)(message)

    def release(self, request: Message, reply: Any, understudy: Rehearsals | None = None) -> Any:
        """A host's reply as it leaves, which is when its attackers act."""
        return reply

    def handler_for(self, message: Message) -> Handler:
        name = type(message).__name__
        if type(message) not in self.handlers:
            logger.warning("ignored a message of the unknown kind %s", name)
        elif message.round is not None and message.round < self.round:
            text = "ignored a stale %s of round %d in round %d"
            logger.warning(text, name, message.round, self.round)
        else:
            self.round = message.round or self.round
            return self.handlers[type(message)]
        return lambda _: None
