_target_: byzlab.attacks.Attack # trains honestly
size_factor: 1.0
loss_factor: 100.0
