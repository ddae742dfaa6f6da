_target_: byzlab.attacks.fang.FangKrumPartial
threshold: 1.0e-5 # it stops halving lambda below this
size_factor: 1.0
loss_factor: 1.0
