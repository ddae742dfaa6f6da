"""On a graph: whom an attack's messages are for, and what its rows are measured from."""

from dataclasses import dataclass
from typing import Literal

from byzlab.config.ranges import Count


@dataclass(frozen=True)
class Aim:
    reference: Literal["receiver", "origin"] | None = None  # None: the receiver
    victim: Count | Literal["weakest"] | None = None  # None: every neighbour
