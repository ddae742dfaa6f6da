# A pixel backdoor, trained on the coordinates that honest clients use least.
_target_: byzlab.attacks.backdoors.neurotoxin.Neurotoxin
target: 0
poison_share: 0.5
size: 3
row: null
column: null
masked_share: 0.05 # of the coordinates
size_factor: 1.0
loss_factor: 1.0
