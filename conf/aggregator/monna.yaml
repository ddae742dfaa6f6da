_target_: byzlab.aggregators.monna.MoNNA
trusted: 0 # the id of a client that is assumed honest
