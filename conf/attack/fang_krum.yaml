_target_: byzlab.attacks.fang.FangKrum
threshold: 1.0e-5 # it stops halving lambda below this
against: krum # what it pushes against: the honest update that Krum picks, or their mean
size_factor: 1.0
loss_factor: 1.0
