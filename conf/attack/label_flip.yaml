_target_: byzlab.attacks.labels.LabelFlip
size_factor: 1.0
loss_factor: 1.0
