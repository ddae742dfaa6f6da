"""The graphs that gossip runs on: who hears from whom, and with what weight."""
