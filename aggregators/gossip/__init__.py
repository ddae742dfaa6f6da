"""Rules that need a node's own model, or its mixing weights."""
