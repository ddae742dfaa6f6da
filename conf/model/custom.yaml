# Any nn.Module, or a function that returns one. It is given input_shape and num_classes if it
# names them; add other arguments with +model.NAME=VALUE.
_target_: ???
