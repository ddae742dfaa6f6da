"""`attack=search`: an adaptive attack that needs to know nothing about the rule that it faces."""

from .attack import Search

__all__ = ["Search"]
