_target_: byzlab.attacks.backdoors.layerwise.Layerwise
tau: 0.8 # the share of its success that the chosen tensors must give
scale: 1.0 # the paper's lambda
flip: false # negate them, against sign votes
against: multi_krum # the rule that it simulates: multi_krum, krum, flame or null
