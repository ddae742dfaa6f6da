"""Our defences, selectors and instruction policies in a Flower app: see docs/flower.md."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("flwr") is None:
    from byzlab.config.hydra_errors import missing_extra

    raise missing_extra("byzlab.flower", "flower")

from byzlab.flower.answers import answer_queries

if TYPE_CHECKING:
    from byzlab.flower.strategy import RobustStrategy

__all__ = ["RobustStrategy", "answer_queries"]


def __getattr__(name: str) -> Any:
    # Flower starts a process for each message, and one that only tells its size needs no torch.
    if name != "RobustStrategy":
        raise AttributeError(f"module 'byzlab.flower' has no attribute {name!r}")
    from byzlab.flower.strategy import RobustStrategy

    return RobustStrategy
