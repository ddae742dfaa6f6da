# Sends -scale times its update. Gupta, Luo, Ngo and Das, ESORICS 2022.
_target_: byzlab.attacks.sign_flip.SignFlip
scale: 1.0
size_factor: 1.0
loss_factor: 1.0
