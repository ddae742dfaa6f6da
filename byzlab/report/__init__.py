"""From result folders to tables and figures. Nothing here imports torch."""

from byzlab.report.tables import Table, table

__all__ = ["Table", "table"]
