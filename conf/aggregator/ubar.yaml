_target_: byzlab.aggregators.gossip.ubar.Ubar
rho: 0.4
alpha: 0.5 # the share of its own model that a node keeps
root_size: 32 # the batch of its own samples that a node judges by
