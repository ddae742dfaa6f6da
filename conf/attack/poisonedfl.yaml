_target_: byzlab.attacks.poisonedfl.PoisonedFl
scale: 8.0 # the update's norm, in norms of the last global step
window: 50 # rounds between checks that the model follows it
decay: 0.7 # of scale, after a failed check
floor: 0.5
size_factor: 1.0
loss_factor: 1.0
