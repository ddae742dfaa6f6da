_target_: byzlab.attacks.shift_back.ShiftBack
size_factor: 1.0
loss_factor: 1.0
