"""Keyed randomness: every draw is a function of the seed, a purpose, and ids such as the round."""

import pickle
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import torch

from byzlab.core.global_streams import streams_set_aside


@dataclass(frozen=True)
class Keys:
    """Makes independent generators.

    Keys are hashed as text, because NumPy pads a short key with zeros and torch's CPU generator
    ignores a seed's upper 32 bits.
    """

    seed: int

    def integer(self, purpose: str, *ids: int | str) -> int:
        """A seed of 63 bits."""
        text = "/".join(map(str, (self.seed, purpose, *ids)))
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little") >> 1

    def rng(self, purpose: str, *ids: int | str) -> np.random.Generator:
        return np.random.default_rng(self.integer(purpose, *ids))

    def branch(self, purpose: str, *ids: int | str) -> "Keys":
        return Keys(self.integer(purpose, *ids))

    def reseed(self, things: Iterable[object]) -> None:
        """Those that are generators, of torch, NumPy or Python."""
        kinds = torch.Generator, random.Random, np.random.RandomState, np.random.Generator
        for position, generator in enumerate(t for t in things if isinstance(t, kinds)):
            seed = self.integer("own generator", position)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(seed).state
            elif isinstance(generator, torch.Generator):
                generator.manual_seed(seed)
            else:
                generator.seed(seed % 2**32)

    @contextmanager
    def global_generators(
        self, device: torch.device, purpose: str, *ids: int | str
    ) -> Iterator[None]:
        """Key the global streams, for code that takes no generator, and restore them after."""
        with streams_set_aside(device):
            self.seed_global_generators(device, purpose, *ids)
            yield

    def seed_global_generators(self, device: torch.device, purpose: str, *ids: int | str) -> None:
        """Those of torch, NumPy and Python."""
        seed = self.integer(purpose, *ids)
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        np.random.seed(seed >> 31)  # Given torch's lower 32 bits, it would repeat torch's stream.
        random.seed(seed)


def global_states(device: torch.device) -> tuple[object, ...]:
    """Something that changes with any draw from a global generator."""
    states = [torch.get_rng_state()]
    states += [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    of_torch = (state.numpy().tobytes() for state in states)
    return pickle.dumps(np.random.get_state()), random.getstate(), *of_torch


def normal_like(like: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Standard normal noise with the shape, dtype and device of `like`."""
    generator = torch.Generator(like.device).manual_seed(int(rng.integers(2**63)))
    return torch.empty_like(like).normal_(generator=generator)
