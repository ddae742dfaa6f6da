_target_: byzlab.attacks.backdoors.model_replacement.Scaled
boost: null # null: the cohort's size over the attackers in it
