_target_: byzlab.algorithms.ditto.Ditto
strength: 0.1 # the paper's lambda; 0: local training
floor: true # each client also trains a model alone, which gives local_accuracy
