_target_: attacks.Attack # trains honestly
size_factor: 1.0
loss_factor: 100.0
