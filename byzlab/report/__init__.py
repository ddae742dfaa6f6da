"""From result folders to tables and figures. Nothing here imports torch."""
