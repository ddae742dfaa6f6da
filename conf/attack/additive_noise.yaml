_target_: attacks.own_update.AdditiveNoise
std: 0.01
