_target_: byzlab.algorithms.fedbn.FedBN
floor: true # each client also trains a model alone, which gives local_accuracy
