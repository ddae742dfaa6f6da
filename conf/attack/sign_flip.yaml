# Sends -scale times its update. Gupta, Luo, Ngo and Das, ESORICS 2022.
_target_: byzlab.attacks.own_update.SignFlip
scale: 1.0
size_factor: 1.0
loss_factor: 1.0
