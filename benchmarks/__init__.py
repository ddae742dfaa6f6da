"""Speed and memory, measured beside a peer in one run. See docs/speed.md."""
