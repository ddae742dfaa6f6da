"""Borrowing the global generators of torch, NumPy and Python, and giving them back as they were."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.random import mtrand

_SWITCHING = threading.RLock()
_SPARE: list[np.random.BitGenerator] = []
_BORROWERS: list[object] = []
_OWED: list["_Streams"] = []  # to whoever drew before the borrower at the same position


class _Streams:
    """What the global generators held. Making one puts a spare in the place of NumPy's."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._python = random.getstate()
        self._cpu = torch.default_generator.get_state()
        self._gpu = torch.cuda.get_rng_state(device) if device.type == "cuda" else None
        self._numpy, self._numpy_state = mtrand.get_bit_generator(), mtrand.get_state(legacy=False)
        mtrand.set_bit_generator(_SPARE.pop() if _SPARE else np.random.MT19937())

    def restore(self) -> None:
        random.setstate(self._python)
        torch.default_generator.set_state(self._cpu)
        if self._gpu is not None:
            torch.cuda.set_rng_state(self._gpu, self._device)
        # Swapping is a hundred times faster than setting the state, but forgets a cached normal.
        _SPARE.append(mtrand.get_bit_generator())
        mtrand.set_bit_generator(self._numpy)
        if self._numpy_state["has_gauss"]:
            mtrand.set_state(self._numpy_state)


@contextmanager
def streams_set_aside(device: torch.device) -> Iterator[None]:
    """Draws and seeds within this leave no trace, even if threads enter and leave out of order."""
    with _SWITCHING:
        _OWED.append(_Streams(device))
        _BORROWERS.append(borrower := object())
    try:
        yield
    finally:
        with _SWITCHING:
            position = _BORROWERS.index(borrower)
            del _BORROWERS[position]
            if position == len(_BORROWERS):
                _OWED.pop().restore()
            else:
                del _OWED[position + 1]  # The next borrower now owes what this one did.
