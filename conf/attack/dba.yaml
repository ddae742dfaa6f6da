# A backdoor whose four bars are shared out among the attackers.
_target_: byzlab.attacks.backdoors.dba.Dba
target: 0
poison_share: 0.5
width: null # of each bar; null: 4, or what fits
gap: 2
shift: 0
scale: 1.0
size_factor: 1.0
loss_factor: 1.0
