_target_: byzlab.aggregators.geometric_median.GeometricMedian
iterations: 1000 # at most
tolerance: 1.0e-6 # 0: always take every step
smoothing: 1.0e-6
start: robust # or zero
