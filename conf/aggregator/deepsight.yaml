_target_: byzlab.aggregators.deepsight.DeepSight
samples: 20000 # noise inputs that each client's model sees, for each seed
seeds: 3
tolerated: 0.3333333333333333 # a cluster with this share of suspects is dropped
input_shape: null # null: the data's
