_target_: byzlab.aggregators.dp_fedavg.DPFedAvg
bound: 1.0 # of each update
noise_multiplier: null # null: what epsilon needs or, without that, 1
epsilon: null
delta: 1.0e-5
weighting: uniform # size is refused
