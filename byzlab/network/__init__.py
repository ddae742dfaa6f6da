"""The clients' host, and gRPC to reach one on another machine. Only that imports grpcio."""
