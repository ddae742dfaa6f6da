_target_: byzlab.attacks.backdoors.chequered.Chequered
side: 0.25 # as a share of the image's
down: 0.5 # from 0 at the top to 1 at the bottom; null: drawn for each image
across: 0.5 # from 0 at the left to 1 at the right; null: the same
