# Adds Gaussian noise to its update. Gupta, Luo, Ngo and Das, ESORICS 2022.
_target_: byzlab.attacks.additive_noise.AdditiveNoise
std: 0.01
size_factor: 1.0
loss_factor: 1.0
