_target_: byzlab.aggregators.flame.Flame
noise: 0.001 # the paper's lambda: the noise's std as a share of the clipping bound
