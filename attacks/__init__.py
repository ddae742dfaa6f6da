"""Attacks. Subclass `Attack` to add one."""

from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from .base import Attack, Scene, Sees, View

__all__ = ["Attack", "Scene", "Sees", "Split", "Task", "View"]
