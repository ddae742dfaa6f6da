"""Attacks that need the node that a message is for."""
