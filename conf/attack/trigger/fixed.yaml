_target_: byzlab.attacks.backdoor.Backdoor
size: 3 # the side of the white square
row: null # of its top left pixel; null: at the bottom
column: null # null: at the right
