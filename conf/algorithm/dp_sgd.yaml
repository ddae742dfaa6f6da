_target_: byzlab.algorithms.dp_sgd.DPSGD
bound: 1.0 # of each sample's gradient
noise_multiplier: null # null: what epsilon needs or, without that, 1
epsilon: null
delta: 1.0e-5
