"""Attacks. `create` builds one by name; subclass `Attack` to add one."""

from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from .base import Attack, Forgery, Scene, Sees, View
from .support.standalone import Attacker, create

__all__ = ["Attack", "Attacker", "Forgery", "Scene", "Sees", "Split", "Task", "View", "create"]
