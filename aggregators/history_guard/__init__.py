"""History Guard, this project's own rule. docs/history-guard.md gives the reasoning."""
