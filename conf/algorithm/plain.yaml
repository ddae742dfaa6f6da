_target_: byzlab.algorithms.Algorithm
