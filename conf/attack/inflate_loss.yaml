# Trains honestly, and claims `loss_factor` times its loss.
_target_: byzlab.attacks.Attack # trains honestly
size_factor: 1.0
loss_factor: 100.0
