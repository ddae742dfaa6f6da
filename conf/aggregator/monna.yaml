_target_: byzlab.aggregators.monna.MoNNA
trusted: 0 # a client's id
