_target_: byzlab.aggregators.huber.Huber
threshold: 0.2 # in the deltas' units
iterations: 1000
tolerance: 1.0e-6
