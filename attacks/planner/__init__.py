"""`attack=planner`: an adaptive attack that plans its harm over many rounds."""

from .attack import Planner
from .backdoor import PlannerBackdoor

__all__ = ["Planner", "PlannerBackdoor"]
