"""Keyed randomness: every draw is a function of the seed, a purpose, and ids such as the round."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import torch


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

    @contextmanager
    def global_torch(self, device: torch.device, purpose: str, *ids: int | str) -> Iterator[None]:
        """Key torch's global stream for code that takes no generator, and restore it after."""
        seed = self.integer(purpose, *ids)
        gpus = [device] if device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(seed)
            yield


def normal_like(like: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Standard normal noise with the shape, dtype and device of `like`."""
    generator = torch.Generator(like.device).manual_seed(int(rng.integers(2**63)))
    return torch.empty_like(like).normal_(generator=generator)
