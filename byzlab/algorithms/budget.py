"""The noise multiplier and the epsilon that it gives, by Opacus's Rényi accountant."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from byzlab.config.hydra_errors import missing_extra
from byzlab.errors import InputError

Delta = Annotated[float, Field(gt=0, lt=1)]


class Exposure(NamedTuple):
    """The sampling rate and the number of Gaussian steps for one client or record."""

    rate: float
    steps: int


Stage = tuple[float, float, int]  # a noise multiplier and an exposure


@dataclass
class Budget:
    """With neither a multiplier nor a target, the multiplier is 1."""

    noise_multiplier: float | None
    epsilon: float | None
    delta: float
    salt: int | None = None  # set for a run that continues another
    expected_cohort: int | None = None  # set by a run that samples clients

    def __post_init__(self) -> None:
        if self.noise_multiplier is not None and self.epsilon is not None:
            raise ValueError("noise_multiplier and epsilon decide each other: set only one")
        if self.epsilon is None and self.noise_multiplier is None:
            self.noise_multiplier = 1.0

    @property
    def multiplier(self) -> float:
        if self.noise_multiplier is None:
            raise InputError("a target epsilon needs a run's length: here, set noise_multiplier")
        return self.noise_multiplier

    def fresh(self, rng: np.random.Generator) -> np.random.Generator:
        """A run that continues another, with the same seed, must not repeat its random draws."""
        if self.salt is None:
            return rng
        return np.random.default_rng([int(rng.integers(2**63)), self.salt])

    def plan(self, exposures: Iterable[Exposure]) -> None:
        """Choose the least noise, to 0.01 in epsilon, that keeps each within the target."""
        if find_spec("opacus") is None:
            raise missing_extra("differential privacy", "privacy")
        if self.epsilon is None:
            return
        for rate, steps in _worst(exposures):
            if (
                self.noise_multiplier
                and self.spent([[(self.multiplier, rate, steps)]]) <= self.epsilon
            ):
                continue
            try:
                with _accountants() as accountants:
                    self.noise_multiplier = accountants.utils.get_noise_multiplier(
                        target_epsilon=self.epsilon,
                        target_delta=self.delta,
                        sample_rate=rate,
                        steps=steps,
                        accountant="rdp",
                    )
            except ValueError:
                raise InputError(
                    f"epsilon = {self.epsilon:g} is below what the accountant can show "
                    f"at delta = {self.delta:g}, with any noise"
                ) from None

    def spent(self, histories: Iterable[Sequence[Stage]]) -> float:
        """The largest epsilon over these histories, each of one client or record."""
        with _accountants() as accountants:
            accountant, epsilons = accountants.RDPAccountant(), [0.0]
            for history in histories:
                accountant.history = list(history)
                epsilons.append(accountant.get_epsilon(self.delta))
        return float(max(epsilons))

    def worst_histories(self, exposed: Iterable[Sequence[Exposure]]) -> list[list[Stage]]:
        """Drops histories that another is known to exceed, since accounting is slow."""
        distinct = {tuple(sorted(exposures)) for exposures in exposed}
        single = _worst(exposures[0] for exposures in distinct if len(exposures) == 1)
        kept = [*([one] for one in single), *sorted(e for e in distinct if len(e) > 1)]
        return [[(self.multiplier, *exposure) for exposure in exposures] for exposures in kept]


def _worst(exposures: Iterable[Exposure]) -> list[Exposure]:
    """Those that no other exceeds in both rate and steps, with the likely worst first."""
    front: list[Exposure] = []
    for exposure in sorted(set(exposures), reverse=True):
        if exposure.steps > (front[-1].steps if front else 0):
            front.append(exposure)
    return sorted(front, key=lambda exposure: -(exposure.rate**2) * exposure.steps)


@contextmanager
def _accountants() -> Iterator[Any]:
    # Importing Opacus sets up the root logger, unless that has a handler.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        import opacus.accountants.utils
    finally:
        logging.root.removeHandler(placeholder)
    with warnings.catch_warnings():  # The bound holds at any order, so this is only advice.
        warnings.filterwarnings("ignore", "Optimal order is the")
        yield opacus.accountants
