_target_: byzlab.aggregators.dnc.DivideAndConquer
coordinates: 10000 # sampled in each iteration
iterations: 1
c: 1.0 # each iteration removes floor(c f) rows
