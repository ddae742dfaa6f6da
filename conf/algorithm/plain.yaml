# Local steps with no correction.
_target_: byzlab.algorithms.Algorithm
