_target_: byzlab.attacks.mimic.Mimic
warmup: 1 # rounds spent choosing whom to copy
size_factor: 1.0
loss_factor: 1.0
