_target_: byzlab.repairs.feature_shift.FeatureShift
every: null # also repair after every so many rounds; null: only after the last
root_size: 100 # samples taken from the clients
steps: 80
batch_size: 32
lr: 0.01
momentum: 0.9
weight_decay: 0.0
alpha: 0.2 # the weight of the inner product with the old output layer
