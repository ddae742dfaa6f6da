"""What a run measures, per round and in its summary."""
