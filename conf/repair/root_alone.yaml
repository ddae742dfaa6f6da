_target_: byzlab.repairs.distil.RootAlone
root_size: 100 # samples taken from the clients
steps: 512
batch_size: 64
lr: 0.004 # Adam's
patched: 0.4 # the share of inputs that get a random box, or outlying columns
noise: 0.04 # on half of the inputs: its mean deviation, as a share of white or of a column's
