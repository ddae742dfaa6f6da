_target_: byzlab.attacks.backdoor.Backdoor
target: 0
poison_share: 0.5
size: 3 # the side of the white square
row: null # of its top left pixel; null: at the bottom
column: null # null: at the right
size_factor: 1.0
loss_factor: 1.0
