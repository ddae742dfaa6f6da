"""Clients on other machines, over gRPC. Only the modules that need grpcio import it."""
