"""FLCert, with disjoint groups.

Cao, Zhang, Jia and Gong, "FLCert: Provably Secure Federated Learning against Poisoning Attacks",
IEEE TIFS 2022.
"""

from dataclasses import replace

from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Context

from .support.needs import Grouping, Needs
from .support.wrapping import Base, Wrapper


class FLCert(Wrapper):
    """Disjoint groups of clients each train a model under `base`, and the models vote.

    An attacker changes one vote at most, which gives a certified accuracy. By default there are
    as many `groups` as the base allows, with two or more clients in each.
    """

    def __init__(self, base: Base = "mean", groups: PositiveCount | None = None) -> None:
        super().__init__(base)
        if (smoothing := self.base.needs.smoothing) is not None and smoothing.vote.copies:
            raise InputError("FLCert has a vote of its own: set its base's vote.copies to 0")
        self.groups = groups

    @property
    def needs(self) -> Needs:
        return replace(super().needs, grouping=Grouping(self.base, self.groups), smoothing=None)

    def check(self, n: int, f: int) -> None:
        """The base's condition applies to each group, whose own server checks it."""

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        raise InputError(
            "FLCert keeps a model for each group, so it has no step for one global model: use "
            "aggregator=flcert in a run, or give each of your groups its own base rule"
        )
