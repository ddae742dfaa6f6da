_target_: byzlab.attacks.fang.FangGaussian
size_factor: 1.0
loss_factor: 1.0
