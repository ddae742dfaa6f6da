_target_: byzlab.aggregators.centered_clipping.CenteredClipping
tau: 10.0
iterations: 3
