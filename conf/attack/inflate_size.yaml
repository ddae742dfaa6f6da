# Trains honestly, and claims `size_factor` times its samples.
_target_: byzlab.attacks.Attack # trains honestly
size_factor: 100.0
loss_factor: 1.0
