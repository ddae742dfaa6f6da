"""The conformance kit: hostile and degenerate inputs that every defence should survive."""
