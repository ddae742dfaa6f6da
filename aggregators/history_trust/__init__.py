"""History Trust, byzlab's own rule for the worst case. See docs/history-trust.md."""
