_target_: byzlab.aggregators.rejection.Rejection
by: loss
base: trimmed_mean
root_size: 100
