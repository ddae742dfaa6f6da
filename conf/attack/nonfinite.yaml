_target_: byzlab.attacks.nonfinite.NonFinite
infinite: false # false: NaN
size_factor: 1.0
loss_factor: 1.0
