_target_: byzlab.attacks.own_update.NonFinite
infinite: false # false: NaN
size_factor: 1.0
loss_factor: 1.0
