_target_: byzlab.attacks.adaptive.AdaptiveAlie
limit: 100.0 # the largest |z| tried
grid: 7
refinements: 4
size_factor: 1.0
loss_factor: 1.0
