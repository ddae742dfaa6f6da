_target_: byzlab.aggregators.dp_fedavg.DPFedAvg
bound: 1.0 # the norm that each update is clipped to
noise_multiplier: null # null: chosen to meet epsilon, or 1 if that is null too
epsilon: null
delta: 1.0e-5
weighting: uniform # size is refused
