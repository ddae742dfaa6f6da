_target_: byzlab.attacks.label_flip.LabelFlip
size_factor: 1.0
loss_factor: 1.0
