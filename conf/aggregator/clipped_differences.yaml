_target_: byzlab.aggregators.clipped_differences.ClippedDifferences
base: median
factor: 0.5 # the paper's lambda
first_radius: 1.0 # until the model has taken a step
