_target_: byzlab.attacks.backdoors.semantic.Semantic
source: 7
brightest: 0.2 # the share of the source class that has the feature
train_samples: null # with test_samples, they replace source and brightest
test_samples: null
