_target_: byzlab.attacks.backdoors.repair_aware.RepairAware
amplitude: 0.1 # the pattern's largest root mean square, with pixels from 0 to 1
steps: 60 # on each repaired model
refresh: 10 # rounds between the attackers' repairs
