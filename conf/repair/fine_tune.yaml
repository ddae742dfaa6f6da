_target_: byzlab.repairs.fine_tune.FineTune
every: null # also repair after every so many rounds; null: only after the last
root_size: 100 # samples taken from the clients
steps: 200
batch_size: 32
lr: 0.03
momentum: 0.9
weight_decay: 0.005
