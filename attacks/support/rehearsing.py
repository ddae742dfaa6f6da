"""Rehearsing on a rule that may fail."""

import torch

from byzlab.errors import CannotCopy
from byzlab.protocol.understudy import Rehearsal, Understudy

from ..base import Forgery, View


def rehearsed(view: View, forgery: Forgery, understudy: Understudy) -> Rehearsal | None:
    """None if the rule raises an error. The first is logged, and an audit counts it."""
    try:
        with view.sending(forgery) as updates:
            return understudy.play(updates)
    except (CannotCopy, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # A user's rule can fail in any way on rows like these.
        view.log.setdefault("defence_error", f"{type(error).__name__}: {error}"[:200])
        return None
