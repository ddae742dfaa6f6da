"""Attacks. Subclass `Attack` to add one."""

from attacks.base import Attack, Scene, Sees, View

__all__ = ["Attack", "Scene", "Sees", "View"]
