"""The reference for rules that have a root set."""

from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Context

from .base import Aggregator


class RootOnly(Aggregator):
    """The server trains on its root set alone, and ignores every client's update.

    A rule with a root set that scores less than this under attack gains nothing from its clients.
    """

    claims = ("anonymous", "size_free")  # `robust` also asks that honest updates count.
    least_rows = 0

    def __init__(self, root_size: PositiveCount = 100) -> None:
        self.root_size = root_size

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        if context.root_delta is None:
            raise InputError("root_only needs a root set's update: pass root_delta=")
        return context.root_delta
