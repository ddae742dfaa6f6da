_target_: byzlab.attacks.alie.AliePartial
z: null # null: the paper's quantile for the cohort
size_factor: 1.0
loss_factor: 1.0
