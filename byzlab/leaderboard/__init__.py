"""Fixed boards that rank defences by their worst case. Printing one imports no torch."""
