"""The compiled engine: plain stacks of layers, trained by `byzlab.compiled` on the CPU."""
