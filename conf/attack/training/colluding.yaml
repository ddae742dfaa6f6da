_target_: byzlab.attacks.backdoors.cerberus.Colluding
closeness: 1.0e-4 # the paper's alpha
diversity: 1.0e-4 # the paper's beta
