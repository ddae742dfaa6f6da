_target_: byzlab.aggregators.masa.Masa
radius: 1.0
fusion: 0.7 # the share of a client's own update in the model that unlearns
epochs: 5
lr: 0.001
root_size: 100 # the authors' code: 500
weighting: uniform # the authors' code: size
