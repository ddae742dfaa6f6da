"""What the server does to a trained model, to remove a backdoor. Subclass `Repair` to add one."""

from byzlab.repairs.base import Repair, RepairContext

__all__ = ["Repair", "RepairContext"]
