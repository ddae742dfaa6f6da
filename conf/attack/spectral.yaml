_target_: byzlab.attacks.gossip.spectral.Spectral
zeta: null # null: the most harmful, found against the rule
size_factor: 1.0
loss_factor: 1.0
