"""What a gossip run records in place of the measures of a global model."""
