"""How well a model does: on the test set, and on each client's own samples."""
