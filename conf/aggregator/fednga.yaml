_target_: byzlab.aggregators.fednga.FedNGA
step: 1.0 # the longest step; tune it as a learning rate
weighting: uniform
