_target_: byzlab.models.convolutional.lenet
