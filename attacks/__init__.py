"""Attacks. Subclass `Attack` to add one."""

from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from .base import Attack, Forgery, Scene, Sees, View

__all__ = ["Attack", "Forgery", "Scene", "Sees", "Split", "Task", "View"]
