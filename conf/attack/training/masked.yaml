_target_: byzlab.attacks.backdoors.neurotoxin.Masked
masked_share: 0.05 # of the coordinates
