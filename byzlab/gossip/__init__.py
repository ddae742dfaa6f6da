"""The round without a server, in which each node mixes its model with its neighbours'."""
