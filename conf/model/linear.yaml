_target_: byzlab.models.dense.linear
bias: false
