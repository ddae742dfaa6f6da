"""The compiled engine: plain stacks of layers, trained by `byzlab.kernels` on the CPU."""
