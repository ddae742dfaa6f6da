"""How the server tells each client to train."""
