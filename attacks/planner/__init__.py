"""`attack=planner`: an adaptive attack that plans its harm over many rounds."""

from .attack import Planner
from .backdoor import PlannerBackdoor
from .median import PlannerMedian

__all__ = ["Planner", "PlannerBackdoor", "PlannerMedian"]
