"""The parts that `server.Server` is made of."""
