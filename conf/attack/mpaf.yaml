_target_: byzlab.attacks.mpaf.Mpaf
scale: 1.0e+5
size_factor: 1.0
loss_factor: 1.0
