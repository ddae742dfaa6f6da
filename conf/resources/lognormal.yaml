_target_: byzlab.protocol.resources.lognormal
seconds_per_sample: 0.001 # the median, for one forward pass
bandwidth: 1000000 # the median, in bytes a second
sigma: 1.0 # the deviation of each one's logarithm
