"""Which clients belong to which group."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import floor

import numpy as np

from byzlab.config.ranges import Count, PositiveCount, Share
from byzlab.core.randomness import Keys
from byzlab.errors import InputError


@dataclass(frozen=True)
class Membership:
    """One of three ways to give a group's clients. A count or a fraction is drawn, or ranked."""

    count: Count | list[Count] | None = None  # a list has one count for each `scenario.level`
    fraction: Share | None = None  # of all clients, rounded to the nearest
    ids: list[Count] | None = None
    ranked_by_class: Count | None = None  # those with the most samples of it, in place of a draw
    first_rank: PositiveCount | None = None  # 2 passes over the client with the most

    def __post_init__(self) -> None:
        given = [name for name in ("count", "fraction", "ids") if getattr(self, name) is not None]
        if len(given) != 1:
            found = f", not {' and '.join(given)}: make the others null" if given else ""
            raise ValueError(f"set one of count, fraction and ids{found}")

    def size(self, num_clients: int, level: int | None, where: str) -> int:
        if self.ids is not None:
            return len(self.ids)
        if self.fraction is not None:
            # Rounded first, since 0.35 * 90 falls just short of 31.5 in binary.
            size = floor(round(self.fraction * num_clients, 9) + 0.5)
            if self.fraction and not size:
                raise InputError(
                    f"{where}.fraction = {self.fraction} is none of the {num_clients} clients"
                )
            return size
        if not isinstance(self.count, list):
            return self.count or 0
        if level is None or level > len(self.count):
            raise InputError(
                f"scenario.level must be from 1 to {len(self.count)}, "
                f"the length of {where}.count, not {level}"
            )
        return self.count[level - 1]

    def ranked(
        self, size: int, class_counts: np.ndarray, taken: Collection[int], where: str
    ) -> list[int]:
        """From `[real clients, classes]` samples. In a tie, the lower id ranks first."""
        assert self.ranked_by_class is not None
        if self.ranked_by_class >= (classes := class_counts.shape[1]):
            raise InputError(
                f"{where}.ranked_by_class = {self.ranked_by_class}, "
                f"but the classes are 0 to {classes - 1}"
            )
        order = np.argsort(-class_counts[:, self.ranked_by_class], kind="stable").tolist()
        free = [client for client in order[(self.first_rank or 1) - 1 :] if client not in taken]
        if size > len(free):
            raise InputError(f"{where} ranks {size} real clients, and {len(free)} are free")
        return free[:size]


def assign(
    sizes: Mapping[str, int],
    pinned: Mapping[str, Sequence[int]],
    num_clients: int,
    keys: Keys,
    fakes: int = 0,
) -> dict[str, list[int]]:
    """Each group's clients: its `pinned` ids, or else its share of one seeded permutation.

    The groups take turns along the permutation, so that one group's size doesn't change
    another's members. A group larger than its share takes the last of the unclaimed clients.
    The last `fakes` ids can only be pinned.
    """
    if sum(sizes.values()) > num_clients:
        terms = " + ".join(f"{size} {name}" for name, size in sizes.items())
        raise InputError(f"the scenario's groups ({terms}) exceed the {num_clients} clients")
    owners = _owners(pinned, num_clients)
    order = keys.rng("attackers").permutation(num_clients - fakes).tolist()
    deck = [client for client in order if client not in owners]
    if (wanted := sum(sizes.values()) - len(owners)) > len(deck):
        raise InputError(f"the scenario draws {wanted} real clients, and {len(deck)} are free")
    drawn = sorted(set(sizes) - set(pinned))
    members = {name: deck[seat :: len(drawn)][: sizes[name]] for seat, name in enumerate(drawn)}
    claimed = {client for hand in members.values() for client in hand}
    spare = [client for client in deck if client not in claimed]
    for name, hand in members.items():
        hand += [spare.pop() for _ in range(sizes[name] - len(hand))]
    return {name: sorted(ids) for name, ids in {**members, **pinned}.items()}


def _owners(pinned: Mapping[str, Sequence[int]], num_clients: int) -> dict[int, str]:
    owners: dict[int, str] = {}
    for name, ids in pinned.items():
        for client in ids:
            found = f"scenario.{name}.ids holds {client}"
            if client >= num_clients:
                raise InputError(f"{found}, but the clients are 0 to {num_clients - 1}")
            if owners.get(client) == name:
                raise InputError(f"{found} twice")
            if client in owners:
                raise InputError(f"{found}, and so does scenario.{owners[client]}.ids")
            owners[client] = name
    return owners
