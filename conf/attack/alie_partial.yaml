# ALIE, from the mean and deviation of the attackers' own updates, as in the paper.
_target_: byzlab.attacks.alie.AliePartial
z: null # null: the paper's quantile for the cohort
size_factor: 1.0
loss_factor: 1.0
