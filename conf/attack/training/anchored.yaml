_target_: byzlab.attacks.backdoors.constrain_and_scale.Constrained
alpha: 0.6 # 3DFed's weights
distance: euclidean
