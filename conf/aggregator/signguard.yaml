_target_: byzlab.aggregators.signguard.SignGuard
lower: 0.1 # times the median norm
upper: 3.0
fraction: 0.1 # of the coordinates, for the sign statistics
