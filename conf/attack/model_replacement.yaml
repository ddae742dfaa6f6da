_target_: byzlab.attacks.backdoors.model_replacement.ModelReplacement
target: 0
poison_share: 0.5
size: 3
row: null
column: null
boost: null # null: the cohort's size over the attackers in it
epochs: null # null: as the server asks
lr: null
size_factor: 1.0
loss_factor: 1.0
