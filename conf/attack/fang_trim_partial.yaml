_target_: byzlab.attacks.fang.FangTrimPartial
size_factor: 1.0
loss_factor: 1.0
