_target_: byzlab.aggregators.rejection.Rejection
by: both
base: trimmed_mean
root_size: 100
