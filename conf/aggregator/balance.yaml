_target_: byzlab.aggregators.gossip.balance.Balance
gamma: 0.3
kappa: 1.0
alpha: 0.5 # the share of its own model that a node keeps
