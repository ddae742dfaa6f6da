_target_: byzlab.aggregators.lockdown.Lockdown
density: 0.25 # the share of the weights in a client's mask
rate: 0.1 # the share of a mask that is replaced in a round, at first; the paper: 1.0e-4
anneal_rounds: 200 # over which that falls to 0
quorum: 0.5 # the share of the masks that must hold a weight
weighting: auto
