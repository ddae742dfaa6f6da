"""The oracle baseline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from byzlab.config.ranges import Count
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Context

from .mean import Mean, Weighting
from .support.needs import AttackersIn, Needs


class Oracle(Mean):
    """The mean of the clients that are not attacking in this round: a ceiling, not a defence.

    It is the one rule that a run tells who the attackers are. Outside a run, pass `malicious`.
    """

    claims = ("offset_free", "unanimous")
    follows_clients = True

    def __init__(self, weighting: Weighting = "auto", malicious: Sequence[Count] | None = None):
        super().__init__(weighting)
        self._attackers_in: AttackersIn | None = None
        if malicious is not None:
            self._attackers_in = lambda _: malicious

    @property
    def needs(self) -> Needs:
        return replace(super().needs, reveal_attackers=self._reveal)

    def _reveal(self, attackers_in: AttackersIn) -> None:
        if self._attackers_in is not None:
            raise InputError("a run tells the oracle who attacks: leave aggregator.malicious unset")
        self._attackers_in = attackers_in

    def _weights(self, updates: Updates, context: Context) -> np.ndarray:
        if self._attackers_in is None:
            raise InputError("outside a run, the oracle needs malicious=[ids]")
        is_honest = ~np.isin(updates.ids, list(self._attackers_in(context.round)))
        return super()._weights(updates, context) * is_honest
