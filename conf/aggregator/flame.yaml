_target_: byzlab.aggregators.flame.Flame
noise: 0.001 # the paper's lambda: times the clipping bound
