_target_: byzlab.attacks.backdoors.cerberus.TunedBars
lr: 0.1
radius: 0.5 # the root mean square change of its pixels; white is 1 from black
