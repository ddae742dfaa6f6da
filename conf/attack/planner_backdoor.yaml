# The planner, with a pixel backdoor as its goal.
_target_: byzlab.attacks.planner.PlannerBackdoor
target: 0
size: 3 # the side of the trigger, in pixels
sees: defence # or all_updates, colluders, own_data
horizon: 10
samples: 160
rehearsals: 16
size_factor: 1.0
loss_factor: 1.0
