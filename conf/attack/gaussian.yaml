_target_: byzlab.attacks.gaussian.Gaussian
std: 1.0
size_factor: 1.0
loss_factor: 1.0
