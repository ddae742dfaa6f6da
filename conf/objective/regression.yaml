_target_: byzlab.objectives.Regression
mean: null # what targets are standardised by; null: the training set's
std: null
