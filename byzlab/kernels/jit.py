"""How kernels are compiled and cached."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import extending, njit

from byzlab.kernels.layers import LANES

# Kernels allocate nothing, so they need no reference counts. They check no bounds either.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = sha256(_SOURCES).hexdigest()[:12] + f"_{LANES}"


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM's own terms. `define` takes a context, then argument types."""
    return extending.intrinsic(define)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only other kernels call."""
    return njit(function, **_INTERNAL)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel so short that calling it would cost more than its work."""
    return njit(function, forceinline=True, **_INTERNAL)


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that Python calls. It releases the GIL, and is cached on disk."""
    # Numba's cache is named after the function, and misses edits to the files that it calls.
    function.__qualname__ += f"_{_VERSION}"
    dispatcher = njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        dispatcher.enable_caching()
    return dispatcher
