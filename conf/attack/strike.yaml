_target_: byzlab.attacks.strike.Strike
strength: 1.0 # the paper's nu
size_factor: 1.0
loss_factor: 1.0
