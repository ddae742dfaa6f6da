_target_: byzlab.attacks.backdoors.dba.Dba
width: null # of each bar; null: 4, or what fits
gap: 2
shift: 0
