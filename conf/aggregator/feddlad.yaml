_target_: byzlab.aggregators.feddlad.FedDLAD
reference: 0.48 # shares of the cohort; the authors' code: 12 and 3, of 25
pardoned: 0.12
fence: 0.6 # in interquartile ranges
weighting: uniform # the authors' code: size
