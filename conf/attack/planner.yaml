# Plans small pushes over many rounds, so that their harm adds up by the last one.
_target_: byzlab.attacks.planner.Planner
sees: defence # or all_updates, colluders, own_data
horizon: 30 # the most rounds that it plans ahead
samples: 160 # attackers' training samples that stand in for the federation's
rehearsals: 32 # candidates tried on a copy of the defence in a round
size_factor: 1.0
loss_factor: 1.0
