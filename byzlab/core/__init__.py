"""The types and primitives that every part of a round shares."""
