_target_: byzlab.repairs.distil.Distil
every: null # also repair after every so many rounds; null: only after the last
root_size: 100 # samples taken from the clients
steps: 512
batch_size: 64
lr: 0.0015 # Adam's
patched: 0.4 # the share of inputs that get a random box, or outlying columns
noise: 0.04 # on half of the inputs: its mean deviation, as a share of white or of a column's
floor: 1.0 # of the projection that the student starts from
temperature: 2.0
cap: 2.0 # on the teacher's answer, as a multiple of its usual one for that label
label_weight: 0.0 # the true labels' share of a target
