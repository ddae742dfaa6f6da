_target_: byzlab.models.dense.logistic_regression
