_target_: byzlab.aggregators.backdoor_indicator.BackdoorIndicator
threshold: 0.95
epochs: 200
lr: 0.005
proximal: 0.1
samples: 800
start: 1 # the first round with an indicator
inputs: null # null: noise; or {_target_: a function that returns foreign inputs}
input_shape: null # of the noise; null: the data's
