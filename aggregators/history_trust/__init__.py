"""History Trust, the successor to History Guard. See docs/history-trust.md."""
