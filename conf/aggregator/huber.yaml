_target_: byzlab.aggregators.huber.Huber
threshold: 0.2 # a distance, in the updates' units
iterations: 1000
tolerance: 1.0e-6
