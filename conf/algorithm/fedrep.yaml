_target_: byzlab.algorithms.fedrep.FedRep
head_passes: 1 # the head's training, in multiples of the body's
head: null # the names of the private modules; null: the output layer
floor: true # each client also trains a model alone, which gives local_accuracy
