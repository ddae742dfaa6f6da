# One linear layer.
_target_: byzlab.models.dense.logistic_regression
