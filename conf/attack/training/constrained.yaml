_target_: byzlab.attacks.backdoors.constrain_and_scale.Constrained
alpha: 0.5 # the weight of the task's loss
distance: euclidean # or cosine
