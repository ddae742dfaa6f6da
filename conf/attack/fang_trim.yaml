_target_: byzlab.attacks.fang.FangTrim
b: 2.0
size_factor: 1.0
loss_factor: 1.0
