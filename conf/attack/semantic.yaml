_target_: byzlab.attacks.backdoors.semantic.Semantic
target: 0
poison_share: 0.3
source: 7
brightest: 0.2 # the share of the source class that has the feature
train_samples: null # with test_samples, they replace source and brightest
test_samples: null
size_factor: 1.0
loss_factor: 1.0
