_target_: byzlab.attacks.ipm.Ipm
epsilon: 0.1
size_factor: 1.0
loss_factor: 1.0
