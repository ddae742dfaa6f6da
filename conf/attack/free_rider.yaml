# Sends zeros, and so gets the model without training.
_target_: byzlab.attacks.gaussian.Gaussian
std: 0.0 # above 0, noise disguises its empty update
size_factor: 1.0
loss_factor: 1.0
