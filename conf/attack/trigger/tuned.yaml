_target_: byzlab.attacks.backdoors.cerberus.TunedBars
lr: 0.1
radius: 0.5 # the largest root mean square change, with pixels from 0 to 1
