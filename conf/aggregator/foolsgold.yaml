_target_: byzlab.aggregators.foolsgold.FoolsGold
confidence: 1.0 # the paper's kappa
features: output_layer # or all
