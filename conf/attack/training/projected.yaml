_target_: byzlab.attacks.backdoors.pgd.Projected
radius: null # null: the norm of the update that it would have sent honestly
norm: l2 # or linf
