# The planner's pushes, as the honest values that move each coordinate's median farthest.
_target_: byzlab.attacks.planner.PlannerMedian
horizon: 30
samples: 160
size_factor: 1.0
loss_factor: 1.0
