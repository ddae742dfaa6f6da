"""`attack=unrolled`: an adaptive attack that differentiates through the coming rounds."""

from .attack import Unrolled

__all__ = ["Unrolled"]
