"""Shared code that builds and runs attacks."""
