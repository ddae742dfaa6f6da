_target_: byzlab.attacks.gossip.neighbours.Duplicate
size_factor: 1.0
loss_factor: 1.0
